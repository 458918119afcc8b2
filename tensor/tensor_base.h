// What `SharedTensor` and `AnyTensor` have in common.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>

#include "ferry/tensor/handle_base.h"
#include "ferry/tensor/view.h"

namespace ferry::detail {

/// A dense handle. Its other members are in handle_base.h.
class FERRY_API TensorBase : public HandleBase {
 public:
  /// Changes this handle only. Throws `kInvalidShape` if the number of elements would change.
  void reshape(Shape shape);
  /// Gives this handle fresh, uninitialised storage. Other handles keep the old. Throws
  /// `kInvalidShape` if it would be too large.
  void resize(Shape shape);

 protected:
  explicit TensorBase(DType dtype) noexcept : HandleBase(dtype) {}
  TensorBase(DType dtype, Shape shape, std::string name)
      : HandleBase(dtype, std::move(shape), std::move(name)) {}
  /// Throws `kInvalidShape` unless `view` is dense.
  explicit TensorBase(const ViewBase& view);
  TensorBase(const TensorBase&) = default;
  TensorBase(TensorBase&&) noexcept = default;
  TensorBase& operator=(const TensorBase&) = default;
  TensorBase& operator=(TensorBase&&) noexcept = default;
  ~TensorBase() = default;

  void narrow(std::int64_t begin, std::int64_t end);
  void replace_with_clone(const CallSite& site);
};

/// The functions that mention the element type or the handle's own.
template <class Self, class View, class T>
class TensorHandle : public TensorBase, public Accessible<TensorHandle<Self, View, T>, T> {
 public:
  /// Rows [begin, end), sharing storage and tracking. Throws `kInvalidShape`.
  [[nodiscard]] Self slice(std::int64_t begin, std::int64_t end) const {
    Self view(static_cast<const Self&>(*this));
    view.narrow(begin, end);
    return view;
  }
  /// The same elements in another shape. Throws `kInvalidShape` if their number would change.
  [[nodiscard]] Self reshaped(Shape shape) const {
    Self tensor(static_cast<const Self&>(*this));
    tensor.reshape(std::move(shape));
    return tensor;
  }
  /// These give views, and are described in view.h.
  [[nodiscard]] View block(std::span<const Interval> box) const { return view().block(box); }
  [[nodiscard]] View block(std::initializer_list<Interval> box) const { return view().block(box); }
  [[nodiscard]] View permute(std::span<const std::int64_t> axes) const {
    return view().permute(axes);
  }
  [[nodiscard]] View permute(std::initializer_list<Extent> axes) const {
    return view().permute(axes);
  }

  /// A copy with storage of its own, made on the devices that hold the data. Blocks for what it
  /// copies on the host, for conflicting guards, and to get memory. Throws `kAccessConflict`,
  /// `kOutOfMemory`, or the failure of work that it depends on.
  [[nodiscard]] Self clone(CallSite site = {}) const {
    Self copy(static_cast<const Self&>(*this));
    copy.replace_with_clone(site);
    return copy;
  }

 private:
  friend Self;
  explicit TensorHandle(DType dtype) noexcept : TensorBase(dtype) {}
  explicit TensorHandle(const TensorBase& other) : TensorBase(other) {}
  explicit TensorHandle(const ViewBase& other) : TensorBase(other) {}
  TensorHandle(DType dtype, Shape shape, std::string name)
      : TensorBase(dtype, std::move(shape), std::move(name)) {}

  View view() const { return static_cast<const Self&>(*this); }
};

}  // namespace ferry::detail
