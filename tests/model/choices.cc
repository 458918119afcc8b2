#include "tests/model/choices.h"

#include <algorithm>
#include <cmath>

namespace ferry::model {
namespace {

/// A begin and an extent. Halves are favoured, with or without a halo, so that blocks recur and
/// meet at their edges as a real program's do.
std::pair<std::int64_t, std::int64_t> random_interval(Dice& dice, std::int64_t extent) {
  if (extent < 2) return {0, extent};
  const std::int64_t first_half = extent / 2;
  const std::int64_t halo = dice.below(2);
  switch (dice.below(7)) {
    case 0:
    case 1:
      return {0, extent};
    case 2:
      return {0, first_half + halo};
    case 3:
      return {first_half - halo, extent - first_half + halo};
    default:
      const std::int64_t begin = dice.below(extent);
      return {begin, dice.between(dice.one_in(16) ? 0 : 1, extent - begin)};
  }
}

View random_block(Dice& dice, const View& view) {
  Axes begin{view.layout.rank()};
  Axes extents = begin;
  for (int axis = 0; axis < begin.rank; ++axis)
    std::tie(begin[axis], extents[axis]) = random_interval(dice, view.layout.extents[axis]);
  return view.block(begin, extents);
}

View block_anywhere(Dice& dice, const View& view, const Axes& extents) {
  Axes begin{extents.rank};
  for (int axis = 0; axis < extents.rank; ++axis)
    begin[axis] = dice.between(0, view.layout.extents[axis] - extents[axis]);
  return view.block(begin, extents);
}

View maybe_permuted(Dice& dice, const View& view) {
  if (view.layout.rank() == 1 || !dice.one_in(3)) return view;
  return view.permuted(random_order(dice, view.layout.rank()));
}

/// A run of the elements of a dense view, in that shape.
View run_of(Dice& dice, const View& dense, const Axes& shape) {
  const std::int64_t size = dense.layout.size();
  const std::int64_t begin = dice.one_in(3) ? 0 : dice.between(0, size - shape.product());
  return *dense.reshaped({1, {size}})->narrowed(0, begin, shape.product()).reshaped(shape);
}

/// Splits an axis in two, or joins two.
Axes regrouped(Dice& dice, Axes shape) {
  if (shape.rank == kMostAxes || (shape.rank > 1 && dice.one_in(2))) {
    const int axis = static_cast<int>(dice.below(shape.rank - 1));
    shape[axis] *= shape[axis + 1];
    shape.erase(axis + 1);
    return shape;
  }
  const int axis = static_cast<int>(dice.below(shape.rank));
  std::int64_t divisor = dice.between(1, shape[axis]);
  while (shape[axis] % divisor != 0) --divisor;
  shape[axis] /= divisor;
  shape.insert(axis, divisor);
  return shape;
}

}  // namespace

Axes random_shape(Dice& dice, int rank, std::int64_t limit) {
  Axes shape{rank};
  for (int axis = rank - 1; axis > 0; --axis) {
    const auto even_share = static_cast<std::int64_t>(std::pow(limit, 1.0 / (axis + 1)));
    shape[axis] = dice.between(1, std::max<std::int64_t>(1, std::min(2 * even_share, limit)));
    limit /= shape[axis];
  }
  shape[0] = limit;
  return shape;
}

Axes random_order(Dice& dice, int rank) {
  Axes order{rank};
  for (int axis = 0; axis < rank; ++axis) {
    order[axis] = axis;
    std::swap(order[axis], order.values[dice.between(0, axis)]);
  }
  return order;
}

View random_box(Dice& dice, const View& view) {
  View box = maybe_permuted(dice, dice.one_in(4) ? view : random_block(dice, view));
  if (dice.one_in(8)) box = random_block(dice, box);
  box.as_tensor = dice.one_in(2);
  return box;
}

View random_reshape(Dice& dice, const View& view) {
  const std::int64_t size = view.layout.size();
  if (size == 0) return view;
  if (view.layout.is_dense() && !dice.one_in(3)) {
    const int rank = static_cast<int>(dice.between(1, kMostAxes));
    return run_of(dice, view, random_shape(dice, rank, dice.between((size + 1) / 2, size)));
  }
  Axes shape = regrouped(dice, view.layout.extents);
  if (dice.one_in(2)) shape = regrouped(dice, shape);
  return view.reshaped(shape).value_or(view);
}

std::pair<View, View> random_pair(Dice& dice, const View& a, const View& b, bool may_reshape) {
  if (may_reshape && a.layout.is_dense() && dice.one_in(2)) {
    // Lay rows over `a` that are a little longer than the box needs, in any order of the axes.
    const View second = random_box(dice, b);
    const Axes order = random_order(dice, second.layout.rank());
    Axes shape{order.rank};
    for (int axis = 0; axis < order.rank; ++axis)
      shape.values[order[axis]] = second.layout.extents[axis] + dice.below(2);
    if (shape.product() <= a.layout.size()) {
      const View rows = run_of(dice, a, shape).permuted(order);
      return {block_anywhere(dice, rows, second.layout.extents), second};
    }
  }
  const int rank = std::max(a.layout.rank(), b.layout.rank());
  const View first = maybe_permuted(dice, a.padded(rank));
  const View second = maybe_permuted(dice, b.padded(rank));
  Axes extents{rank};
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t most = std::min(first.layout.extents[axis], second.layout.extents[axis]);
    extents[axis] = random_interval(dice, most).second;
  }
  std::pair pair{block_anywhere(dice, first, extents), block_anywhere(dice, second, extents)};
  pair.first.as_tensor = dice.one_in(2);
  pair.second.as_tensor = dice.one_in(2);
  return pair;
}

}  // namespace ferry::model
