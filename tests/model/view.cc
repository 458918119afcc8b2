#include "tests/model/view.h"

#include <algorithm>
#include <ostream>

namespace ferry::model {
namespace {

View checked(View view) {
  require(std::ranges::equal(view.handle.shape().extents(), view.layout.extents.span()),
          "Ferry gives the shape ", view.handle.shape(), " to ", view);
  require(view.layout.size() == 0 || view.handle.is_dense() == view.layout.is_dense(),
          "is_dense is wrong for ", view);
  return view;
}

}  // namespace

View View::block(const Axes& begin, const Axes& extents) const {
  std::array<Interval, kMostAxes> box{{{0, 0}, {0, 0}, {0, 0}, {0, 0}, {0, 0}}};
  Layout part{layout.offset, extents, layout.strides};
  std::size_t named = 0;  // Whole axes at the end are left out.
  for (int axis = 0; axis < layout.rank(); ++axis) {
    box[axis] = {begin[axis], begin[axis] + extents[axis]};
    part.offset += begin[axis] * layout.strides[axis];
    if (extents[axis] != layout.extents[axis]) named = axis + 1;
  }
  return checked(
      {handle.block(std::span(box).first(named)), part, frame, model, tensor, as_tensor});
}

View View::narrowed(int axis, std::int64_t begin, std::int64_t extent) const {
  Axes first{layout.rank()};
  Axes extents = layout.extents;
  first[axis] = begin;
  extents[axis] = extent;
  return block(first, extents);
}

View View::permuted(const Axes& order) const {
  const Layout turned{layout.offset, layout.extents.permuted(order),
                      layout.strides.permuted(order)};
  return checked({handle.permute(order.span()), turned, frame, model, tensor, as_tensor});
}

std::optional<View> View::reshaped(const Axes& shape) const {
  const std::optional<Layout> expected = layout.reshaped(shape);
  TensorView<Value> result;
  try {
    with_handle([&](const auto& old) { result = old.reshaped(Shape(shape.span())); });
  } catch (const Error& error) {
    require(error.code() == ErrorCode::kInvalidShape && !expected, "cannot reshape ", *this, " to ",
            shape, ": ", error.what());
    return std::nullopt;
  }
  require(expected.has_value(), "no strides describe ", *this, " as ", shape);
  return checked({result, *expected, *expected, model, tensor, as_tensor});
}

View View::padded(int rank) const {
  if (layout.rank() >= rank) return *this;
  View view = *this;
  while (view.layout.rank() < rank) {
    view.layout.extents.insert(0, 1);
    view.layout.strides.insert(0, 1);
  }
  view.handle = handle.reshaped(Shape(view.layout.extents.span()));
  return checked(view);
}

bool overlap(const View& a, const View& b) {
  const bool shared = a.model == b.model && overlap(a.layout, b.layout);
  require(a.handle.overlaps(b.handle) == shared, "overlaps is wrong for ", a, " and ", b);
  if (a.layout.size() != 0) {
    require(a.handle.aliases(b.handle) == (shared && same_order(a.layout, b.layout)),
            "aliases is wrong for ", a, " and ", b);
  }
  return shared;
}

std::ostream& operator<<(std::ostream& out, const View& view) {
  if (view.tensor < 0) {
    out << view.handle.name();
  } else {
    out << "tensor " << view.tensor;
  }
  return out << " at " << view.layout.offset << ", shape " << view.layout.extents << ", strides "
             << view.layout.strides;
}

}  // namespace ferry::model
