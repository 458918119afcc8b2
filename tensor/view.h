// Views: boxes of a tensor, with its axes in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include "ferry/tensor/handle_base.h"
#include "ferry/tensor/strides.h"

namespace ferry {

template <class T>
class SharedTensor;
class AnyView;

namespace detail {

/// A handle with strides. It implements `block`, `permute` and `reshaped` for `ViewHandle`.
class FERRY_API ViewBase : public HandleBase {
 protected:
  explicit ViewBase(DType dtype) noexcept;
  /// Aliases a tensor or a view.
  explicit ViewBase(const HandleBase& other);
  ViewBase(const ViewBase&) = default;
  ViewBase(ViewBase&&) noexcept = default;
  ViewBase& operator=(const ViewBase& other);
  ViewBase& operator=(ViewBase&&) noexcept = default;
  ~ViewBase() = default;

  /// These four change this handle into the result of `block`, `permute` or `reshaped`.
  void narrow(std::span<const Interval> box);
  void reorder(std::span<const std::int64_t> axes);
  void reorder(std::initializer_list<Extent> axes);
  void regroup(Shape shape);

 private:
  friend struct Elements;
  friend class HandleBase;

  Strides current_strides() const;
  void become(Shape shape, Strides strides) noexcept;

  /// The strides in the storage, unless the view is dense. An access that gets a window has others.
  Strides strides_;
};

/// The members whose result has the derived class `Self`.
template <class Self, class T>
class ViewHandle : public ViewBase, public Accessible<ViewHandle<Self, T>, T> {
 public:
  ///@{
  /// A view of the elements whose index along each axis lies in that axis's interval. Axes left out
  /// at the end are whole. `a.block({{0, 2}, {4, 8}})` is rows 0 and 1, columns 4 to 7. Does not
  /// block. Throws `kInvalidShape` if an interval is reversed or out of range, or if there are more
  /// intervals than axes.
  [[nodiscard]] Self block(std::span<const Interval> box) const {
    Self view(self());
    view.narrow(box);
    return view;
  }
  [[nodiscard]] Self block(std::initializer_list<Interval> box) const {
    return block(std::span(box));
  }
  ///@}
  /// The same as `block({{begin, end}})`: the indices `[begin, end)` of the first axis.
  [[nodiscard]] Self slice(std::int64_t begin, std::int64_t end) const {
    return block({{begin, end}});
  }

  ///@{
  /// A view whose axis `i` is this view's axis `axes[i]`, so `{1, 0}` transposes a matrix. No data
  /// moves. Does not block. Throws `kInvalidShape` unless each axis is named exactly once.
  [[nodiscard]] Self permute(std::span<const std::int64_t> axes) const {
    Self view(self());
    view.reorder(axes);
    return view;
  }
  [[nodiscard]] Self permute(std::initializer_list<Extent> axes) const {
    Self view(self());
    view.reorder(axes);
    return view;
  }
  ///@}

  /// A view of the same elements, in row-major order, in another shape. No data moves. Does not
  /// block. Throws `kInvalidShape` if the number of elements would change, or if no strides can
  /// describe the result. For example, a tile of a wider matrix cannot become a single axis.
  [[nodiscard]] Self reshaped(Shape shape) const {
    Self view(self());
    view.regroup(std::move(shape));
    return view;
  }

 private:
  friend Self;
  explicit ViewHandle(DType dtype) noexcept : ViewBase(dtype) {}
  explicit ViewHandle(const HandleBase& other) : ViewBase(other) {}

  const Self& self() const noexcept { return static_cast<const Self&>(*this); }
};

}  // namespace detail

/// A handle to a box of a tensor's elements, with the axes in any order. `block` and `permute` make
/// views, and every `SharedTensor<T>` converts to one.
///
/// A view shares the tensor's storage and keeps it alive. An access through a view moves and locks
/// only the view's own elements. Copying a view copies no elements. Threads and destruction are as
/// for `SharedTensor`.
///
/// ```
/// ferry::TensorView<float> tile = a.block({{2, 4}, {1, 4}});
/// auto t = tile.read_write(ferry::host());
/// t.data()[i * t.stride(0) + j * t.stride(1)] += 1;
/// ```
template <class T>
class TensorView : public detail::ViewHandle<TensorView<T>, T> {
  using Base = detail::ViewHandle<TensorView, T>;

 public:
  /// An empty view, of shape `[0]`.
  TensorView() noexcept : Base(dtype_of<T>) {}
  /// A view of all of `tensor`. Does not block, and throws no `Error`.
  TensorView(const SharedTensor<T>& tensor) : Base(tensor) {}

 private:
  friend class AnyView;
  TensorView(const detail::HandleBase& other, std::nullptr_t) : Base(other) {}
};

/// A `TensorView` whose element type is known only at run time. Its accesses point to `std::byte`,
/// but their strides still count elements.
class AnyView : public detail::ViewHandle<AnyView, std::byte> {
 public:
  /// An empty view, of shape `[0]`.
  AnyView() noexcept : ViewHandle(DType{}) {}
  /// A view of the elements of `other`, which is any tensor or view. Does not block, and throws no
  /// `Error`.
  AnyView(const detail::HandleBase& other) : ViewHandle(other) {}

  /// The same view with its element type. Does not block. Throws `kInvalidArgument` unless
  /// `dtype()` is `dtype_of<T>`.
  template <class T>
  [[nodiscard]] TensorView<T> as() const {
    require(dtype_of<T>);
    return TensorView<T>(*this, nullptr);
  }
};

}  // namespace ferry
