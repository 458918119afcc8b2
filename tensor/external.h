// Tensors over memory that you already have. The comment on `wrap_memory` has the rules for all of
// them.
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

/// Describes existing memory for `wrap_memory` and `wrap_strided`.
struct External {
  /// The address of the first element.
  const void* data = nullptr;
  /// The type of the elements.
  DType dtype;
  /// The tensor's shape.
  Shape shape;
  /// If true, a write to the tensor on any device throws `kInvalidArgument`.
  bool read_only = false;
  /// Keeps the memory alive. Ferry releases it when it has finished with the memory, or if the call
  /// throws. If it is null, you keep the memory alive until the last handle and guard have gone.
  std::shared_ptr<const void> owner = nullptr;
  /// The tensor's name, for errors and the trace.
  std::string name = {};
  /// Host memory that Ferry may pin (page-lock) once the data is transferred repeatedly, as it pins
  /// its own. If this is empty, transfers are staged through pinned buffers instead.
  ///
  /// Give the data's own bytes. If several tensors lie in one allocation, give each of them the
  /// whole allocation, so that they share the pins. The allocation must then last as long as any of
  /// those tensors, or belong to their common `owner`. If two different allocations have a page in
  /// common, only the one that was wrapped first is pinned.
  std::span<const std::byte> pinnable = {};
};

/// Whether Ferry may pin (page-lock) borrowed host memory. See `External::pinnable`.
enum class Pinning {
  kNever,    ///< Transfers are staged through pinned buffers of Ferry's.
  kAllowed,  ///< Ferry pins the memory once it is transferred repeatedly.
};

/// A tensor that uses your memory as its copy on the device of `where`. The memory must hold its
/// values by the time that the stream's work so far has ended. `borrow` and `adopt` are typed forms
/// of this function, and these rules apply to them and to `wrap_strided` too:
///
/// - Ferry never frees, evicts or moves the memory. A write on another device reaches it at the
///   next access on its own device, or on `write_back()`.
/// - Touch the memory yourself only under an access. You may also read it straight after
///   `write_back()`.
/// - Destroying the last handle or guard blocks until all work on the memory has ended, and may
///   wait for the tensor's work on other devices too. Inside a stream's function Ferry cannot wait,
///   so use `adopt` if the last handle may be destroyed there.
/// - Several tensors may wrap the same memory, wholly or in part, and they see each other's writes.
///   While a guard writes through one of them, an access to those bytes through another throws
///   `kAccessConflict`. That does not apply if both accesses are on the memory's own device, or if
///   the second is a read in the same `acquire`.
///
/// Does not block. Throws `kInvalidArgument` if `data` is null for a tensor that has elements, if
/// the backend can tell that the memory is not the device's, or if `pinnable` is set and is not
/// host memory that contains the data. Throws `kUnsupported` if the backend takes no outside
/// memory, `kInvalidShape` if the size exceeds 2^63 - 1 bytes, and the stream's failure if it has
/// failed.
FERRY_API AnyTensor wrap_memory(const Where& where, External memory);

/// As `wrap_memory`, for elements that lie `strides` apart, counted in elements. The memory between
/// the elements is never touched. Does not block.
///
/// Also throws `kInvalidShape` unless the strides could be those of a view. There must be one for
/// each axis, and each must be positive and step over everything that the shorter strides span. The
/// stride of an axis of extent 1 is ignored.
FERRY_API AnyView wrap_strided(const Where& where, External memory,
                               std::span<const std::int64_t> strides);

/// A tensor over `data`, which is memory of the device of `where`. You keep the memory alive until
/// the tensor's last handle and guard have gone. If `T` is const, the tensor is read-only. Does not
/// block. `wrap_memory` has the rules and the errors.
template <class T>
SharedTensor<std::remove_const_t<T>> borrow(const Where& where, T* data, Shape shape) {
  using Plain = std::remove_const_t<T>;
  return wrap_memory(where, {data, dtype_of<Plain>, std::move(shape), std::is_const_v<T>})
      .template as<Plain>();
}

/// As `borrow`, but the tensor owns the memory. `deleter(data)` is called when the last handle has
/// gone, on whichever thread that happens, or if this call throws.
template <class T, class Deleter>
SharedTensor<std::remove_const_t<T>> adopt(const Where& where, T* data, Shape shape,
                                           Deleter deleter) {
  using Plain = std::remove_const_t<T>;
  return wrap_memory(where, {data, dtype_of<Plain>, std::move(shape), std::is_const_v<T>,
                             std::shared_ptr<T>(data, std::move(deleter))})
      .template as<Plain>();
}

/// Borrows host memory as a tensor with one axis, which `reshape` can change. Ferry does not pin
/// the memory. Blocks and throws as the other `borrow` does.
template <class T, std::size_t kExtent>
SharedTensor<std::remove_const_t<T>> borrow(std::span<T, kExtent> values) {
  return borrow(host(), values.data(), {values.size()});
}

/// As `borrow(values)`, and `pinning` says whether Ferry may pin the memory.
template <class T, std::size_t kExtent>
SharedTensor<std::remove_const_t<T>> borrow(std::span<T, kExtent> values, Pinning pinning) {
  using Plain = std::remove_const_t<T>;
  External memory{values.data(), dtype_of<Plain>, {values.size()}, std::is_const_v<T>};
  if (pinning == Pinning::kAllowed) memory.pinnable = std::as_bytes(values);
  return wrap_memory(host(), std::move(memory)).template as<Plain>();
}

/// A tensor with one axis that takes over the vector's memory without copying it. Does not block,
/// and throws no `Error`.
template <class T>
SharedTensor<T> adopt(std::vector<T>&& values) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(values));
  return adopt(host(), owner->data(), {owner->size()}, [owner](T*) {});
}

}  // namespace ferry
