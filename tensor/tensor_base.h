// The members that `SharedTensor` and `AnyTensor` have beyond those in handle_base.h.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>

#include "ferry/tensor/handle_base.h"
#include "ferry/tensor/view.h"

namespace ferry::detail {

/// A handle whose elements are dense and row-major.
class FERRY_API TensorBase : public HandleBase {
 public:
  /// Gives this handle another shape. Other handles keep theirs, and no data moves. Does not block.
  /// Throws `kInvalidShape` if the number of elements would change.
  void reshape(Shape shape);
  /// Gives this handle a new, uninitialised storage of `shape`, with the same name. Other handles
  /// keep the old storage. Blocks only if this was the last handle to borrowed memory (see
  /// `wrap_memory`). Throws `kInvalidShape` if the size would exceed 2^63 - 1 bytes.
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

  /// Makes this handle its own `slice`.
  void narrow(std::int64_t begin, std::int64_t end);
  void replace_with_clone(const CallSite& site);
};

/// The members whose result has the derived class `Self`, or its view class `View`.
template <class Self, class View, class T>
class TensorHandle : public TensorBase, public Accessible<TensorHandle<Self, View, T>, T> {
 public:
  /// The indices `[begin, end)` of the first axis, as a tensor that shares this one's storage. Does
  /// not block. Throws `kInvalidShape` at rank 0, or unless `0 <= begin <= end <= shape()[0]`.
  [[nodiscard]] Self slice(std::int64_t begin, std::int64_t end) const {
    Self view(static_cast<const Self&>(*this));
    view.narrow(begin, end);
    return view;
  }
  /// A tensor of another shape that shares these elements. Does not block. Throws `kInvalidShape`
  /// if the number of elements would change.
  [[nodiscard]] Self reshaped(Shape shape) const {
    Self tensor(static_cast<const Self&>(*this));
    tensor.reshape(std::move(shape));
    return tensor;
  }
  ///@{
  /// A view of the elements whose index along each axis lies in that axis's interval. Axes left out
  /// at the end are whole. `a.block({{0, 2}, {4, 8}})` is rows 0 and 1, columns 4 to 7. Does not
  /// block. Throws `kInvalidShape` if an interval is reversed or out of range, or if there are more
  /// intervals than axes.
  [[nodiscard]] View block(std::span<const Interval> box) const { return view().block(box); }
  [[nodiscard]] View block(std::initializer_list<Interval> box) const { return view().block(box); }
  ///@}
  ///@{
  /// A view whose axis `i` is this tensor's axis `axes[i]`, so `{1, 0}` transposes a matrix. No
  /// data moves. Does not block. Throws `kInvalidShape` unless each axis is named exactly once.
  [[nodiscard]] View permute(std::span<const std::int64_t> axes) const {
    return view().permute(axes);
  }
  [[nodiscard]] View permute(std::initializer_list<Extent> axes) const {
    return view().permute(axes);
  }
  ///@}

  /// A tensor with the same values and a storage of its own. Each element is copied on a device
  /// that has its newest value, or to the host if that device has no room. Leave out `site`, which
  /// gives the trace the caller's line.
  ///
  /// Blocks for the part that it copies on the host, for other threads' conflicting guards, and to
  /// get memory. Throws `kAccessConflict`, `kOutOfMemory`, or the failure of work that the values
  /// depend on.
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
