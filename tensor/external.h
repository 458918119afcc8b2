// Tensors over memory that you already have.
//
// Ferry never frees, evicts or moves such memory. Writes on other devices reach it when it is next
// accessed, or on `write_back()`. Touch it yourself only under an access, or straight after
// `write_back()` to read. The last handle or guard to go blocks until all work on it has ended,
// and perhaps the tensor's work on other devices. Inside a stream's function it cannot wait, so
// `adopt` memory whose last handle may go there.
//
// Const elements make the tensor read-only: a write on any device is `kInvalidArgument`.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ferry/backends/native/host.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry {

struct External {
  const void* data = nullptr;
  DType dtype;
  Shape shape;
  bool read_only = false;
  /// Destroyed when Ferry has done with the memory, also if the call throws.
  std::shared_ptr<const void> owner = nullptr;
  std::string name = {};
};

/// The memory is on the device of `where`, and holds its values once that stream's work so far has
/// ended. Throws `kInvalidArgument` if it is not that device's, or `kUnsupported`.
FERRY_API AnyTensor wrap_memory(const Where& where, External memory);

/// You keep the memory alive until the tensor's last handle has gone.
template <class T>
SharedTensor<std::remove_const_t<T>> borrow(const Where& where, T* data, Shape shape) {
  using Plain = std::remove_const_t<T>;
  return wrap_memory(where, {data, dtype_of<Plain>, std::move(shape), std::is_const_v<T>})
      .template as<Plain>();
}

/// `deleter(data)` is called when the last handle has gone, on whichever thread that is.
template <class T, class Deleter>
SharedTensor<std::remove_const_t<T>> adopt(const Where& where, T* data, Shape shape,
                                           Deleter deleter) {
  using Plain = std::remove_const_t<T>;
  return wrap_memory(where, {data, dtype_of<Plain>, std::move(shape), std::is_const_v<T>,
                             std::shared_ptr<T>(data, std::move(deleter))})
      .template as<Plain>();
}

/// On the host, with one axis; `reshape` gives it more.
template <class T, std::size_t kExtent>
SharedTensor<std::remove_const_t<T>> borrow(std::span<T, kExtent> values) {
  return borrow(host(), values.data(), {values.size()});
}

template <class T>
SharedTensor<T> adopt(std::vector<T>&& values) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(values));
  return adopt(host(), owner->data(), {owner->size()}, [owner](T*) {});
}

}  // namespace ferry
