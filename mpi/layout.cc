#include "ferry/mpi/layout.h"

#include <algorithm>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/distribution.h"

namespace ferry::mpi {
namespace {

using detail::Distribution;
using detail::Tile;
using detail::with_an_axis;

Tile frame_of(const Distribution& distribution, int rank) {
  detail::require_rank(rank, distribution.ranks());
  return distribution.share_of(rank).frame;
}

}  // namespace

Layout::Layout(int rank, Shape shape, Distribution distribution)
    : rank_(rank),
      shape_(std::move(shape)),
      distribution_(std::make_shared<const Distribution>(std::move(distribution))) {}

Layout Layout::blocks(const Communicator& ranks, const Shape& shape) {
  return blocks(ranks, shape, {ranks.size()});
}

Layout Layout::blocks(const Communicator& ranks, const Shape& shape, const Shape& grid) {
  const Shape axes = with_an_axis(shape);
  return {ranks.rank(), shape, {axes, detail::on_grid(ranks.size(), axes, grid)}};
}

Layout Layout::block_cyclic(const Communicator& ranks, const Shape& shape, const Shape& grid,
                            const Shape& block) {
  const Shape axes = with_an_axis(shape);
  return {ranks.rank(), shape, {axes, detail::on_grid(ranks.size(), axes, grid, block)}};
}

Layout Layout::replicated(const Communicator& ranks, const Shape& shape) {
  const Shape axes = with_an_axis(shape);
  return {ranks.rank(), shape, {axes, detail::undivided(ranks.size(), axes, std::nullopt)}};
}

Layout Layout::on_rank(const Communicator& ranks, const Shape& shape, int rank) {
  const Shape axes = with_an_axis(shape);
  return {ranks.rank(), shape, {axes, detail::undivided(ranks.size(), axes, rank)}};
}

Layout Layout::boxes(const Communicator& ranks, const Shape& shape, const std::vector<Box>& boxes) {
  const Shape axes = with_an_axis(shape);
  return {ranks.rank(), shape, {axes, detail::listed(ranks.size(), axes, boxes)}};
}

Layout Layout::grown(std::int64_t halo, Corners corners) const {
  return grown(std::vector(shape_.rank(), halo), corners);
}

Layout Layout::grown(std::span<const std::int64_t> halo, Corners corners) const {
  if (halo.size() != shape_.rank() || std::ranges::any_of(halo, [](auto n) { return n < 0; })) {
    throw Error(ErrorCode::kInvalidShape,
                "a halo needs a width of 0 or more for each axis of " + to_string(shape_));
  }
  return {rank_, shape_,
          distribution_->grown({halo.begin(), halo.end()}, corners == Corners::kIncluded)};
}

Layout Layout::within(const Box& box) const {
  return {rank_, shape_,
          distribution_->within(detail::checked_box(distribution_->shape(), box, "the box"))};
}

Box Layout::box(std::optional<int> rank) const {
  Box box;
  for (const detail::IndexSet& set : frame_of(*distribution_, rank.value_or(rank_)))
    box.push_back(set.empty() ? Interval{0, 0} : Interval{set.front().begin, set.back().end});
  return box;
}

std::vector<Interval> Layout::indices(std::size_t axis, std::optional<int> rank) const {
  static_cast<void>(shape_[axis]);  // It throws if there is no such axis.
  const Tile frame = frame_of(*distribution_, rank.value_or(rank_));
  std::vector<Interval> found;
  for (const auto [begin, end] : frame[axis]) found.emplace_back(begin, end);
  return found;
}

Box Layout::locate(const Box& box) const {
  const Tile wanted = detail::checked_box(distribution_->shape(), box, "the box");
  const Tile frame = frame_of(*distribution_, rank_);
  Box local;
  for (std::size_t axis = 0; axis < frame.size(); ++axis) {
    const auto count_below = [&](std::int64_t index) {
      return detail::size_of(detail::common(frame[axis], detail::index_set(0, index)));
    };
    const detail::Stretch stretch = wanted[axis].empty() ? detail::Stretch{} : wanted[axis].front();
    local.emplace_back(count_below(stretch.begin), count_below(stretch.end));
  }
  return local;
}

}  // namespace ferry::mpi
