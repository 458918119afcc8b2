// Tensors whose bytes follow their accesses from device to device.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <utility>

#include "ferry/tensor/tensor_base.h"

namespace ferry {

class AnyTensor;

/// A cheap handle to shared, row-major storage. Copying aliases; `clone` copies.
/// The members are in tensor_base.h and handle_base.h.
template <class T>
class SharedTensor : public detail::TensorHandle<SharedTensor<T>, TensorView<T>, T> {
  static_assert(std::is_trivially_copyable_v<T>, "elements are moved as bytes");
  static_assert(!std::is_const_v<T>, "a read gives const elements; the tensor's type is plain");
  static_assert(alignof(T) <= 64, "memory is aligned to 64 bytes");
  using Base = detail::TensorHandle<SharedTensor, TensorView<T>, T>;

 public:
  /// Empty, of shape [0].
  SharedTensor() noexcept : Base(dtype_of<T>) {}
  /// Uninitialised, with no memory yet. `name` appears in messages. Throws `kInvalidShape`.
  explicit SharedTensor(Shape shape, std::string name = {})
      : Base(dtype_of<T>, std::move(shape), std::move(name)) {}
  // So that `x({})` has rank 0, rather than being ambiguous with a copy.
  explicit SharedTensor(std::initializer_list<detail::Extent> extents)
      : SharedTensor(Shape(extents)) {}

  /// Aliases `view`. Throws `kInvalidShape` unless that is dense.
  [[nodiscard]] static SharedTensor from_dense(const TensorView<T>& view) {
    return {view, nullptr};
  }

 private:
  friend class AnyTensor;
  SharedTensor(const detail::TensorBase& other, std::nullptr_t) : Base(other) {}
  SharedTensor(const detail::ViewBase& other, std::nullptr_t) : Base(other) {}
};

/// The same with a run-time element type. Its accesses are to bytes.
class AnyTensor : public detail::TensorHandle<AnyTensor, AnyView, std::byte> {
 public:
  /// Empty, of shape [0].
  AnyTensor() noexcept : TensorHandle(DType{}) {}
  /// Uninitialised. Throws `kInvalidShape`, or `kInvalidArgument` for elements of no size.
  AnyTensor(DType dtype, Shape shape, std::string name = {})
      : TensorHandle(dtype, std::move(shape), std::move(name)) {}
  /// Aliases `tensor`.
  template <class T>
  AnyTensor(const SharedTensor<T>& tensor) : TensorHandle(tensor) {}

  /// Aliases `view`. Throws `kInvalidShape` unless that is dense.
  [[nodiscard]] static AnyTensor from_dense(const AnyView& view) { return {view, nullptr}; }

  /// Aliases this. Throws `kInvalidArgument` unless the element type is `dtype_of<T>`.
  template <class T>
  [[nodiscard]] SharedTensor<T> as() const {
    require(dtype_of<T>);
    return SharedTensor<T>(*this, nullptr);
  }

 private:
  AnyTensor(const detail::ViewBase& other, std::nullptr_t) : TensorHandle(other) {}
};

}  // namespace ferry
