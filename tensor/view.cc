#include "ferry/tensor/view.h"

#include "ferry/framework/error.h"
#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {
namespace {

using Numbers = boost::container::small_vector<std::int64_t, 6>;

Shape shape_of(const Numbers& extents) { return Shape(std::span(extents.data(), extents.size())); }

/// Calls `visitor(axis)` for the axes that have more than one index. Only their strides matter.
template <class Visitor>
void visit_long_axes(const Shape& shape, Visitor visitor) {
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    if (shape.extents()[axis] != 1) visitor(axis);
  }
}

/// The axes of a view, innermost first, with neighbours merged where one stride describes both.
/// Each merged axis is called a stretch.
Footprint::Repeats stretches_of(const Shape& shape, std::span<const std::int64_t> strides) {
  Footprint::Repeats found;
  visit_long_axes(shape, [&](std::size_t axis) {
    const Repeat next{static_cast<std::size_t>(shape[axis]),
                      static_cast<std::size_t>(strides[axis])};
    if (!found.empty() && next.stride == found.back().count * found.back().stride) {
      found.back().count *= next.count;
    } else {
      found.push_back(next);
    }
  });
  return found;
}

}  // namespace

bool HandleBase::has_order_of(const HandleBase& other) const noexcept {
  const auto stretches = [](const HandleBase& handle) {
    return stretches_of(handle.shape_, static_cast<const ViewBase&>(handle).strides_.values());
  };
  try {
    return stretches(*this) == stretches(other);
  } catch (const std::bad_alloc&) {
    return false;  // The safe answer. Only views of high rank need memory here.
  }
}

ViewBase::ViewBase(DType dtype) noexcept : HandleBase(dtype) {}

ViewBase::ViewBase(const HandleBase& other) : HandleBase(other) {
  if (!dense_) strides_ = static_cast<const ViewBase&>(other).strides_;
}

ViewBase& ViewBase::operator=(const ViewBase& other) {
  if (this != &other) *this = ViewBase(other);
  return *this;
}

Strides ViewBase::current_strides() const {
  if (!dense_) return strides_;
  Strides dense;
  Elements::dense_strides(shape_, dense.resize(shape_.rank()));
  return dense;
}

void ViewBase::become(Shape shape, Strides strides) noexcept {
  shape_ = std::move(shape);
  strides_ = std::move(strides);
  bytes_ = shape_.size() * dtype_.size;
  dense_ = true;
  std::int64_t step = 1;
  visit_long_axes(shape_, [&](std::size_t axis) {
    dense_ = dense_ && (bytes_ == 0 || strides_.values()[axis] == step);
    step *= shape_.extents()[axis];
  });
}

void ViewBase::narrow(std::span<const Interval> box) {
  if (box.size() > shape_.rank()) {
    throw Error(ErrorCode::kInvalidShape, describe() + " has no axis " +
                                              std::to_string(shape_.rank()) + " for a box of " +
                                              std::to_string(box.size()) + " axes");
  }
  Strides steps = current_strides();
  Numbers extents(shape_.extents().begin(), shape_.extents().end());
  std::size_t skipped = 0;
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const auto [begin, end] = box[axis];
    if (begin < 0 || end < begin || end > extents[axis]) {
      throw Error(ErrorCode::kInvalidShape, describe() + " has no indices [" +
                                                std::to_string(begin) + ", " + std::to_string(end) +
                                                ") on axis " + std::to_string(axis));
    }
    skipped += static_cast<std::size_t>(begin) * static_cast<std::size_t>(steps.values()[axis]);
    extents[axis] = end - begin;
  }
  become(shape_of(extents), std::move(steps));
  if (bytes_ != 0) offset_ += skipped * dtype_.size;
}

void ViewBase::reorder(std::span<const std::int64_t> axes) {
  const auto refuse = [&](const std::string& why) {
    throw Error(ErrorCode::kInvalidShape, "cannot permute " + describe() + ": " + why);
  };
  const std::size_t rank = shape_.rank();
  if (axes.size() != rank) {
    refuse("it has " + std::to_string(rank) + " axes, and " + std::to_string(axes.size()) +
           " are named");
  }
  const Strides before = current_strides();
  Strides after;
  const std::span<std::int64_t> steps = after.resize(rank);
  Numbers extents(rank);
  Numbers times_named(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    const auto axis = static_cast<std::size_t>(axes[i]);
    if (axis >= rank) refuse("it has no axis " + std::to_string(axes[i]));
    if (++times_named[axis] > 1) refuse("axis " + std::to_string(axis) + " is named twice");
    extents[i] = shape_[axis];
    steps[i] = before.values()[axis];
  }
  become(shape_of(extents), std::move(after));
}

void ViewBase::reorder(std::initializer_list<Extent> axes) {
  Numbers numbers;
  for (const Extent axis : axes) numbers.push_back(axis.value);
  reorder(std::span<const std::int64_t>(numbers.data(), numbers.size()));
}

void ViewBase::regroup(Shape shape) {
  require_size_of(shape);
  if (dense_) {
    shape_ = std::move(shape);
    return;
  }
  // Each new axis must lie within one stretch.
  const Footprint::Repeats stretches = stretches_of(shape_, strides_.values());
  auto stretch = stretches.begin();
  Repeat left = *stretch;
  Strides after;
  const std::span<std::int64_t> steps = after.resize(shape.rank());
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    const auto extent = static_cast<std::size_t>(shape[axis]);
    if (left.count == 1 && extent != 1) left = *++stretch;
    if (left.count % extent != 0) {
      throw Error(ErrorCode::kInvalidShape,
                  "cannot reshape " + describe() + " to " + to_string(shape) + ": axis " +
                      std::to_string(axis) +
                      " would have no one stride; copy_from it into a tensor first");
    }
    steps[axis] = static_cast<std::int64_t>(left.stride);
    left = {left.count / extent, left.stride * extent};
  }
  become(std::move(shape), std::move(after));
}

}  // namespace ferry::detail
