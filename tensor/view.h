// Views: boxes of a tensor, with its axes in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include "ferry/tensor/handle_base.h"

namespace ferry {

template <class T>
class SharedTensor;
class AnyView;

namespace detail {

/// A handle with strides. Its other members are in handle_base.h.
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

  void narrow(std::span<const Interval> box);
  void reorder(std::span<const std::int64_t> axes);
  void reorder(std::initializer_list<Extent> axes);
  void regroup(Shape shape);

 private:
  friend struct Elements;
  friend class HandleBase;

  Strides current_strides() const;
  void become(Shape shape, Strides strides) noexcept;

  // Unless it is dense, its strides in the storage. An access may find the elements at others.
  Strides strides_;
};

/// The functions that mention the element type or the handle's own.
template <class Self, class T>
class ViewHandle : public ViewBase, public Accessible<ViewHandle<Self, T>, T> {
 public:
  /// The elements whose index along each axis lies in that axis's interval. Axes left out at the
  /// end are whole: `a.block({{0, 2}, {4, 8}})` is rows 0 and 1, columns 4 to 7. Throws
  /// `kInvalidShape`, naming the axis.
  [[nodiscard]] Self block(std::span<const Interval> box) const {
    Self view(self());
    view.narrow(box);
    return view;
  }
  [[nodiscard]] Self block(std::initializer_list<Interval> box) const {
    return block(std::span(box));
  }
  /// Rows [begin, end).
  [[nodiscard]] Self slice(std::int64_t begin, std::int64_t end) const {
    return block({{begin, end}});
  }

  /// Axis `i` of the result is axis `axes[i]` of this, so `{1, 0}` transposes a matrix. Nothing
  /// moves. Throws `kInvalidShape` unless each axis is named once.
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

  /// The same elements, in row-major order, in another shape. Throws `kInvalidShape` if their
  /// number would change, or if no strides can describe the result, as when the rows of a tile
  /// would have to be joined.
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

/// A cheap handle to some of a tensor's elements. It shares the storage and its tracking, and keeps
/// them alive. The members are above and in handle_base.h.
template <class T>
class TensorView : public detail::ViewHandle<TensorView<T>, T> {
  using Base = detail::ViewHandle<TensorView, T>;

 public:
  /// Empty, of shape [0].
  TensorView() noexcept : Base(dtype_of<T>) {}
  /// All of `tensor`.
  TensorView(const SharedTensor<T>& tensor) : Base(tensor) {}

 private:
  friend class AnyView;
  TensorView(const detail::HandleBase& other, std::nullptr_t) : Base(other) {}
};

/// The same with a run-time element type. Its accesses are to bytes, with strides in elements.
class AnyView : public detail::ViewHandle<AnyView, std::byte> {
 public:
  /// Empty, of shape [0].
  AnyView() noexcept : ViewHandle(DType{}) {}
  /// Aliases any tensor or view.
  AnyView(const detail::HandleBase& other) : ViewHandle(other) {}

  /// Aliases this. Throws `kInvalidArgument` unless the element type is `dtype_of<T>`.
  template <class T>
  [[nodiscard]] TensorView<T> as() const {
    require(dtype_of<T>);
    return TensorView<T>(*this, nullptr);
  }
};

}  // namespace ferry
