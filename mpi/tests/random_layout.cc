#include "mpi/tests/random_layout.h"

#include <algorithm>

namespace ferry::testing {
namespace {

using mpi::Layout;
using Numbers = std::vector<std::int64_t>;

Numbers point_of(const Shape& shape, std::size_t element) {
  Numbers point(shape.rank());
  for (std::size_t axis = shape.rank(); axis-- > 0; element /= shape[axis])
    point[axis] = static_cast<std::int64_t>(element % shape[axis]);
  return point;
}

mpi::Box random_box(const Shape& shape, std::mt19937& random) {
  mpi::Box box;
  for (const std::int64_t extent : shape.extents()) {
    const int a = below(random, extent + 1), b = below(random, extent + 1);
    box.push_back(below(random, 3) == 0 ? Interval{0, extent}
                                        : Interval{std::min(a, b), std::max(a, b)});
  }
  return box;
}

/// Boxes that share nothing, made by cutting one up. Some are then dropped.
std::vector<mpi::Box> disjoint_boxes(const Shape& shape, int ranks, std::mt19937& random) {
  std::vector<mpi::Box> boxes(1);
  for (const std::int64_t extent : shape.extents()) boxes[0].emplace_back(0, extent);
  while (std::ssize(boxes) < ranks) {
    const int which = below(random, std::ssize(boxes)), axis = below(random, shape.rank());
    mpi::Box other = boxes[which];
    Interval& cut = boxes[which][axis];
    other[axis].begin = cut.end = cut.begin + below(random, cut.end - cut.begin + 1);
    boxes.insert(boxes.begin() + below(random, std::ssize(boxes)), other);
  }
  if (below(random, 3) == 0) boxes[below(random, ranks)][0] = {0, 0};
  return boxes;
}

/// `has(rank, axis, index)` says what is in each frame.
template <class Has>
RandomLayout with_frames(Layout layout, int ranks, Has has) {
  RandomLayout made{std::move(layout)};
  const Shape& shape = made.layout.shape();
  for (int rank = 0; rank < ranks; ++rank) {
    auto& frame = made.frames.emplace_back(shape.rank());
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) frame[axis].push_back(has(rank, axis, i));
    }
    auto& uses = made.uses.emplace_back(shape.size());
    for (const std::size_t element : made.view_of(rank)) uses[element] = true;
  }
  return made;
}

RandomLayout partition(const mpi::Communicator& ranks, const Shape& shape, std::mt19937& random,
                       bool wants_disjoint) {
  const int count = ranks.size();
  Numbers grid(shape.rank(), 1), block;
  for (int left = count, factor = 2; left > 1; factor += left % factor == 0 ? 0 : 1) {
    if (left % factor != 0) continue;
    grid[below(random, shape.rank())] *= factor;
    left /= factor;
  }
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) block.push_back(1 + below(random, 4));
  const auto part = [&](int rank, std::size_t axis) { return point_of(Shape(grid), rank)[axis]; };
  const int kind = below(random, wants_disjoint ? 7 : 9), owner = below(random, count);
  if (kind < 2) {
    return with_frames(Layout::blocks(ranks, shape, Shape(grid)), count,
                       [&](int rank, std::size_t axis, std::int64_t i) {
                         return shape[axis] * part(rank, axis) / grid[axis] <= i &&
                                i < shape[axis] * (part(rank, axis) + 1) / grid[axis];
                       });
  }
  if (kind < 4) {
    return with_frames(Layout::block_cyclic(ranks, shape, Shape(grid), Shape(block)), count,
                       [&](int rank, std::size_t axis, std::int64_t i) {
                         return i / block[axis] % grid[axis] == part(rank, axis);
                       });
  }
  if (kind == 4) {
    return with_frames(Layout::on_rank(ranks, shape, owner), count,
                       [&](int rank, auto, auto) { return rank == owner; });
  }
  if (kind == 8)
    return with_frames(Layout::replicated(ranks, shape), count, [](auto...) { return true; });
  std::vector<mpi::Box> boxes = disjoint_boxes(shape, count, random);
  if (kind == 7) std::ranges::generate(boxes, [&] { return random_box(shape, random); });
  return with_frames(Layout::boxes(ranks, shape, boxes), count,
                     [&](int rank, std::size_t axis, std::int64_t i) {
                       return boxes[rank][axis].begin <= i && i < boxes[rank][axis].end;
                     });
}

void cut_down(RandomLayout& made, const mpi::Box& box) {
  made.layout = made.layout.within(box);
  const Shape& shape = made.layout.shape();
  for (std::size_t rank = 0; rank < made.uses.size(); ++rank) {
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) {
        if (i < box[axis].begin || i >= box[axis].end) made.frames[rank][axis][i] = false;
      }
    }
    const std::vector<bool> before =
        std::exchange(made.uses[rank], std::vector(shape.size(), false));
    for (const std::size_t i : made.view_of(static_cast<int>(rank))) made.uses[rank][i] = before[i];
  }
}

/// Marks what lies within `halo` places of a mark in `from`, along an axis of that extent and
/// stride.
void spread(const std::vector<bool>& from, std::vector<bool>& to, std::int64_t extent,
            std::int64_t stride, std::int64_t halo) {
  for (std::int64_t at = 0; at < std::ssize(from); ++at) {
    const std::int64_t index = at / stride % extent;
    for (std::int64_t step = -halo; from[at] && step <= halo; ++step) {
      if (index + step >= 0 && index + step < extent) to[at + step * stride] = true;
    }
  }
}

void grow(RandomLayout& made, const Numbers& halo, bool has_corners) {
  if (std::ranges::max(halo) != 0 && !has_corners) made.has_corners = false;
  made.layout =
      made.layout.grown(halo, has_corners ? mpi::Corners::kIncluded : mpi::Corners::kLeftOut);
  const Shape& shape = made.layout.shape();
  for (std::size_t rank = 0; rank < made.uses.size(); ++rank) {
    if (made.view_of(static_cast<int>(rank)).empty()) continue;
    std::vector<bool> before = made.uses[rank];
    std::int64_t stride = 1;
    for (std::size_t axis = shape.rank(); axis-- > 0; stride *= shape[axis]) {
      std::vector<bool>& frame = made.frames[rank][axis];
      spread(std::vector(frame), frame, shape[axis], 1, halo[axis]);
      spread(before, made.uses[rank], shape[axis], stride, halo[axis]);
      if (has_corners) before = made.uses[rank];
    }
  }
}

}  // namespace

RandomLayout RandomLayout::make(const mpi::Communicator& ranks, const Shape& shape,
                                std::mt19937& random, bool wants_disjoint) {
  RandomLayout made = partition(ranks, shape, random, wants_disjoint);
  for (int changes = below(random, 3); changes > 0; --changes) {
    if (below(random, 3) == 0) {
      cut_down(made, random_box(shape, random));
    } else if (!wants_disjoint) {
      Numbers halo(shape.rank());
      std::ranges::generate(halo, [&] { return below(random, 3); });
      grow(made, halo, below(random, 2) == 0);
    }
  }
  return made;
}

std::vector<std::size_t> RandomLayout::view_of(int rank) const {
  std::vector<std::size_t> all{0};
  for (const std::vector<bool>& axis : frames[rank]) {
    for (const std::size_t outer : std::exchange(all, {})) {
      for (std::size_t i = 0; i < axis.size(); ++i) {
        if (axis[i]) all.push_back(outer * axis.size() + i);
      }
    }
  }
  return all;
}

}  // namespace ferry::testing
