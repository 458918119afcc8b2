// Tensors over memory that you already have.
//
// Ferry never frees, evicts or moves such memory. Writes on other devices reach it when it is next
// accessed, or on `write_back()`. Touch it yourself only under an access, or straight after
// `write_back()` to read. The last handle or guard to go blocks until all work on it has ended,
// and perhaps the tensor's work on other devices. Inside a stream's function it cannot wait, so
// `adopt` memory whose last handle may go there.
//
// Tensors may wrap the same memory, wholly or in part, and then see each other's writes. While a
// guard writes through one, an access to those bytes through another is `kAccessConflict`, unless
// both are on the memory's own device, or it is a read in the same `acquire`.
//
// Const elements make the tensor read-only: a write on any device is `kInvalidArgument`.
#pragma once

#include <cstddef>
#include <cstdint>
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
  /// Host memory that Ferry may pin, as it does its own, once the data travels repeatedly. Give the
  /// data's own bytes, or the whole allocation if several tensors lie in one: they then share the
  /// pins. All of it must last as long as any of them, or belong to their common `owner`. Of two
  /// different allocations that have a page in common, only the first to be wrapped is pinned.
  std::span<const std::byte> pinnable = {};
};

/// Whether Ferry may pin borrowed memory. See `External::pinnable`.
enum class Pinning { kNever, kAllowed };

/// The memory is on the device of `where`, and holds its values once that stream's work so far has
/// ended. Throws `kInvalidArgument` if it is not that device's, or `kUnsupported`.
FERRY_API AnyTensor wrap_memory(const Where& where, External memory);

/// The same for elements that lie `strides` apart, counted in elements. The memory between them is
/// never touched. Also throws `kInvalidShape` unless the strides could be those of a view:
/// positive, and each at least as long as all that the shorter ones span.
FERRY_API AnyView wrap_strided(const Where& where, External memory,
                               std::span<const std::int64_t> strides);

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

template <class T, std::size_t kExtent>
SharedTensor<std::remove_const_t<T>> borrow(std::span<T, kExtent> values, Pinning pinning) {
  using Plain = std::remove_const_t<T>;
  External memory{values.data(), dtype_of<Plain>, {values.size()}, std::is_const_v<T>};
  if (pinning == Pinning::kAllowed) memory.pinnable = std::as_bytes(values);
  return wrap_memory(host(), std::move(memory)).template as<Plain>();
}

template <class T>
SharedTensor<T> adopt(std::vector<T>&& values) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(values));
  return adopt(host(), owner->data(), {owner->size()}, [owner](T*) {});
}

}  // namespace ferry
