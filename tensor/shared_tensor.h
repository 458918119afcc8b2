// `SharedTensor` and `AnyTensor`: arrays that Ferry copies to whichever device accesses them. Most
// of their members are declared in handle_base.h and tensor_base.h.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <utility>

#include "ferry/tensor/tensor_base.h"

namespace ferry {

class AnyTensor;

/// A dense, row-major array of `T` that can be used on any device. Before work uses the elements,
/// call `read`, `read_write` or `write_only` with the work's stream. Ferry then allocates memory on
/// that device, transfers what is out of date, and orders the work after earlier uses.
///
/// A `SharedTensor` is a cheap handle. Copying it gives another handle to the same data, which is
/// called its *storage*, and `clone` copies the data. A handle that has been moved from is empty.
/// Destroying a handle blocks only if it is the last one to borrowed memory (see `wrap_memory`).
///
/// Handles to one storage may be used from any threads. As with `std::shared_ptr`, a const handle
/// can write elements, and one handle must not be changed while another thread uses it.
///
/// `T` must be trivially copyable, not const, and aligned to at most 64 bytes.
template <class T>
class SharedTensor : public detail::TensorHandle<SharedTensor<T>, TensorView<T>, T> {
  static_assert(std::is_trivially_copyable_v<T>, "elements are moved as bytes");
  static_assert(!std::is_const_v<T>, "a read gives const elements; the tensor's type is plain");
  static_assert(alignof(T) <= 64, "memory is aligned to 64 bytes");
  using Base = detail::TensorHandle<SharedTensor, TensorView<T>, T>;

 public:
  /// An empty tensor, of shape `[0]`.
  SharedTensor() noexcept : Base(dtype_of<T>) {}
  /// An uninitialised tensor. It gets memory on a device at its first access there. `name` appears
  /// in errors and the trace. Does not block. Throws `kInvalidShape` if the size would exceed 2^63
  /// - 1 bytes.
  explicit SharedTensor(Shape shape, std::string name = {})
      : Base(dtype_of<T>, std::move(shape), std::move(name)) {}
  /// The same as `SharedTensor(Shape(extents))`. With this overload, `SharedTensor<float> x({})` is
  /// a tensor of rank 0 rather than an ambiguous call.
  explicit SharedTensor(std::initializer_list<detail::Extent> extents)
      : SharedTensor(Shape(extents)) {}

  /// A tensor that shares the elements of `view`. Does not block. Throws `kInvalidShape` unless
  /// `view.is_dense()`.
  [[nodiscard]] static SharedTensor from_dense(const TensorView<T>& view) {
    return {view, nullptr};
  }

 private:
  friend class AnyTensor;
  SharedTensor(const detail::TensorBase& other, std::nullptr_t) : Base(other) {}
  SharedTensor(const detail::ViewBase& other, std::nullptr_t) : Base(other) {}
};

/// A `SharedTensor` whose element type is known only at run time. Its accesses point to
/// `std::byte`.
class AnyTensor : public detail::TensorHandle<AnyTensor, AnyView, std::byte> {
 public:
  /// An empty tensor, of shape `[0]`.
  AnyTensor() noexcept : TensorHandle(DType{}) {}
  /// An uninitialised tensor. `name` appears in errors and the trace. Does not block. Throws
  /// `kInvalidShape` if the size would exceed 2^63 - 1 bytes, and `kInvalidArgument` if
  /// `dtype.size` is 0.
  AnyTensor(DType dtype, Shape shape, std::string name = {})
      : TensorHandle(dtype, std::move(shape), std::move(name)) {}
  /// Another handle to the elements of `tensor`. Does not block, and throws no `Error`.
  template <class T>
  AnyTensor(const SharedTensor<T>& tensor) : TensorHandle(tensor) {}

  /// A tensor that shares the elements of `view`. Does not block. Throws `kInvalidShape` unless
  /// `view.is_dense()`.
  [[nodiscard]] static AnyTensor from_dense(const AnyView& view) { return {view, nullptr}; }

  /// A typed handle to the same elements. Does not block. Throws `kInvalidArgument` unless
  /// `dtype()` is `dtype_of<T>`.
  template <class T>
  [[nodiscard]] SharedTensor<T> as() const {
    require(dtype_of<T>);
    return SharedTensor<T>(*this, nullptr);
  }

 private:
  AnyTensor(const detail::ViewBase& other, std::nullptr_t) : TensorHandle(other) {}
};

}  // namespace ferry
