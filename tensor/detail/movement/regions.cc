#include "ferry/tensor/detail/movement/regions.h"

#include <utility>

namespace ferry::detail {
namespace {

using Axis = PitchedRegion::Axis;

/// Drops axes of one step, and merges those that continue the run or another axis on both sides.
/// Leaves them in the order of the target's pitches.
void simplify(Region& run, Axes& axes) {
  std::ranges::sort(axes, {}, &Axis::target_pitch);
  Axes kept;
  for (const Axis& axis : axes) {
    if (axis.count == 1) continue;
    if (kept.empty() && axis.source_pitch == run.size && axis.target_pitch == run.size) {
      run.size *= axis.count;
    } else if (!kept.empty() && axis.source_pitch == kept.back().count * kept.back().source_pitch &&
               axis.target_pitch == kept.back().count * kept.back().target_pitch) {
      kept.back().count *= axis.count;
    } else {
      kept.push_back(axis);
    }
  }
  axes = std::move(kept);
}

}  // namespace

void Regions::clear() noexcept {
  runs_.clear();
  boxes_.clear();
  bytes_ = rows_ = 0;
}

void Regions::add(const PitchedRegion& box) {
  const std::size_t rows = box.rows.count * box.planes.count;
  if (rows == 1) return add(Region{box.source_offset, box.target_offset, box.width});
  PitchedRegion& added = boxes_.emplace_back(box);
  if (added.rows.count == 1) std::swap(added.rows, added.planes);
  bytes_ += rows * box.width;
  rows_ += rows;
}

void Regions::add(Region run, Axes axes) {
  simplify(run, axes);
  if (axes.size() > 2) {
    // A backend's box has two axes, and the others become separate boxes. Giving it the two longest
    // makes the fewest boxes.
    std::ranges::stable_sort(axes, std::greater(), &Axis::count);
    if (axes[0].target_pitch > axes[1].target_pitch) std::swap(axes[0], axes[1]);
  }
  axes.resize(std::max<std::size_t>(axes.size(), 2));
  add_repeated({run.source_offset, run.target_offset, run.size, axes[0], axes[1]},
               std::span(axes.data(), axes.size()).subspan(2));
}

void Regions::add_repeated(const PitchedRegion& box, std::span<const Axis> outer) {
  if (outer.empty()) return add(box);
  PitchedRegion moved = box;
  for (std::size_t i = 0; i < outer.front().count; ++i) {
    add_repeated(moved, outer.subspan(1));
    moved.source_offset += outer.front().source_pitch;
    moved.target_offset += outer.front().target_pitch;
  }
}

void Regions::add(const Pieces& pieces, const Footprint& source, const Footprint& target,
                  std::size_t shift) {
  const bool are_plain = source.is_contiguous() && target.is_contiguous();
  if (are_plain && pieces.front().is_contiguous()) runs_.reserve(runs_.size() + pieces.size());
  for (const Footprint& piece : pieces) {
    if (are_plain && piece.is_contiguous()) {
      add(Region{piece.offset() - source.offset(), piece.offset() - shift - target.offset(),
                 piece.width()});
    } else {
      add_piece(piece, source, target, shift);
    }
  }
}

void Regions::add_piece(const Footprint& piece, const Footprint& source, const Footprint& target,
                        std::size_t shift) {
  // Packing keeps the order of bytes, so a contiguous piece stays contiguous. But the rows of a
  // strided piece may not stay evenly spaced, if the block was laid out for a view of another
  // shape. Halve such a piece until they do.
  if (!piece.is_contiguous() &&
      !(source.holds(piece) && target.holds(piece.at(piece.offset() - shift)))) {
    const std::size_t rows = piece.repeats().back().count;
    add_piece(piece.rows(0, rows / 2), source, target, shift);
    return add_piece(piece.rows(rows / 2, rows), source, target, shift);
  }
  Axes axes;
  for (const auto& [count, stride] : piece.repeats())
    axes.push_back({count, source.packed_stride(stride), target.packed_stride(stride)});
  add({source.count_before(piece.offset()), target.count_before(piece.offset() - shift),
       piece.width()},
      std::move(axes));
}

void Regions::split_at(const Side& side, std::span<const std::size_t> edges) {
  if (edges.empty()) return;
  const Regions whole = std::exchange(*this, {});
  whole.for_each([&](const PitchedRegion& box) { add_split(box, side, edges); });
}

void Regions::add_split(const PitchedRegion& box, const Side& side,
                        std::span<const std::size_t> edges) {
  const bool planes_are_outer =
      box.rows.count == 1 ||
      (box.planes.count > 1 && box.planes.*side.pitch > box.rows.*side.pitch);
  const auto outer = planes_are_outer ? &PitchedRegion::planes : &PitchedRegion::rows;
  for (PitchedRegion left = box;;) {
    const Range hull = side.hull(left);
    const auto edge = std::ranges::upper_bound(edges, hull.begin);
    if (edge == edges.end() || *edge >= hull.end) return add(left);
    const std::size_t room = *edge - hull.begin;
    const std::size_t steps = (left.*outer).count;
    if ((box.*outer).count == 1) {
      add(Region{left.source_offset, left.target_offset, room});
      left = {left.source_offset + room, left.target_offset + room, left.width - room};
      continue;
    }
    // Take the steps that end before the edge. If there is none, the first lies across it.
    const PitchedRegion first = part_of(left, outer, 0, 1);
    const std::size_t span = side.hull(first).size();
    const std::size_t taken = span <= room ? (room - span) / ((left.*outer).*side.pitch) + 1 : 1;
    span <= room ? add(part_of(left, outer, 0, taken)) : add_split(first, side, edges);
    if (taken == steps) return;
    left = part_of(left, outer, taken, steps);
  }
}

}  // namespace ferry::detail
