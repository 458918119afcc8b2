#include "ferry/mpi/detail/moves.h"

#include <algorithm>

namespace ferry::mpi::detail {
namespace {

/// Along one axis, `width` places that are consecutive in both the source and the target.
struct Segment {
  std::int64_t from;
  std::int64_t to;
  std::int64_t width;

  bool operator==(const Segment&) const = default;
};

struct AxisMove {
  Run from;
  Run to;
};

/// Maps an index of a set to its position among the set's indices. Ask in increasing order.
class Places {
 public:
  explicit Places(const IndexSet& set) : next_(set.begin()) {}

  std::int64_t of(std::int64_t index) {
    for (; next_->end <= index; ++next_) passed_ += next_->size();
    return passed_ + index - next_->begin;
  }

 private:
  IndexSet::const_iterator next_;
  std::int64_t passed_ = 0;
};

std::vector<Segment> segments_of(const IndexSet& part, const IndexSet& from, const IndexSet& to) {
  std::vector<Segment> all;
  Places source(from), target(to);
  for (const Stretch stretch : part) {
    const Segment next{source.of(stretch.begin), target.of(stretch.begin), stretch.size()};
    if (!all.empty() && all.back().from + all.back().width == next.from &&
        all.back().to + all.back().width == next.to) {
      all.back().width += next.width;
    } else {
      all.push_back(next);
    }
  }
  return all;
}

/// A segment's width, and how far the next one is from it.
Segment step_at(std::span<const Segment> all, std::size_t i) {
  return {all[i + 1].from - all[i].from, all[i + 1].to - all[i].to, all[i].width};
}

/// Segment `first` and those that follow it `period` apart, `count` in all.
AxisMove repeated(std::span<const Segment> all, std::size_t first, std::size_t period,
                  std::size_t count) {
  const Segment one = all[first], next = count > 1 ? all[first + period] : one;
  const auto times = static_cast<std::int64_t>(count);
  return {{one.from, one.width, times, next.from - one.from},
          {one.to, one.width, times, next.to - one.to}};
}

/// Joins neighbours that are equally wide and evenly spaced.
std::vector<AxisMove> by_neighbours(std::span<const Segment> all) {
  std::vector<AxisMove> moves;
  for (std::size_t first = 0, last = 0; first < all.size(); first = ++last) {
    while (last + 1 < all.size() && all[last + 1].width == all[first].width &&
           step_at(all, last) == step_at(all, first))
      ++last;
    moves.push_back(repeated(all, first, 1, last - first + 1));
  }
  return moves;
}

/// Between two cyclic layouts the widths and gaps vary, but their pattern repeats. The first and
/// last segments may be cut short, so each gets its own move. `all` has at least four segments.
std::vector<AxisMove> by_period(std::span<const Segment> all) {
  // The prefix function (as in Knuth-Morris-Pratt) of the steps gives their shortest period.
  const std::span<const Segment> inner = all.subspan(1);
  const std::size_t count = all.size() - 2;
  std::vector<std::size_t> border(count, 0);
  for (std::size_t i = 1, length = 0; i < count; ++i) {
    while (length != 0 && step_at(inner, i) != step_at(inner, length)) length = border[length - 1];
    border[i] = length += step_at(inner, i) == step_at(inner, length) ? 1 : 0;
  }
  const std::size_t period = count - border.back();
  std::vector<AxisMove> moves{repeated(all, 0, 1, 1), repeated(all, all.size() - 1, 1, 1)};
  for (std::size_t i = 0; i < period; ++i)
    moves.push_back(repeated(inner, i, period, (count - i - 1) / period + 1));
  return moves;
}

std::vector<AxisMove> moves_along(const IndexSet& part, const IndexSet& from, const IndexSet& to) {
  const std::vector<Segment> segments = segments_of(part, from, to);
  std::vector<AxisMove> moves = by_neighbours(segments);
  if (moves.size() > 3) {
    if (std::vector<AxisMove> others = by_period(segments); others.size() < moves.size())
      moves = std::move(others);
  }
  // `select` needs `count * stride` places along the axis. If the axis is shorter than that, the
  // run's last group gets a move of its own.
  const auto fits = [](const Run& run, std::int64_t extent) {
    return run.count == 1 || run.count * run.stride <= extent;
  };
  const auto take_last = [](Run& run) {
    return Run{run.begin + --run.count * run.stride, run.width};
  };
  const std::int64_t source_extent = size_of(from), target_extent = size_of(to);
  for (std::size_t i = 0; i < moves.size(); ++i) {
    if (!fits(moves[i].from, source_extent) || !fits(moves[i].to, target_extent))
      moves.push_back({take_last(moves[i].from), take_last(moves[i].to)});
  }
  return moves;
}

void cut_from(Tile tile, std::size_t axis, std::int64_t most, std::vector<Tile>& pieces) {
  if (size_of(tile) <= most) return pieces.push_back(std::move(tile));
  const std::int64_t step = std::max<std::int64_t>(most / (size_of(tile) / size_of(tile[axis])), 1);
  std::int64_t room = step;
  const auto flush = [&] {
    cut_from(tile, axis + 1, most, pieces);
    tile[axis].clear();
    room = step;
  };
  for (Stretch rest : std::exchange(tile[axis], {})) {
    while (rest.size() != 0) {
      const std::int64_t taken = std::min(room, rest.size());
      tile[axis].push_back({rest.begin, rest.begin + taken});
      rest.begin += taken;
      room -= taken;
      if (room == 0) flush();
    }
  }
  if (room != step) flush();
}

}  // namespace

std::vector<Move> moves_of(const Tile& part, const Tile& from, const Tile& to) {
  std::vector<Move> moves(1);
  for (std::size_t axis = 0; axis < part.size(); ++axis) {
    const std::vector<AxisMove> along = moves_along(part[axis], from[axis], to[axis]);
    for (const Move& outer : std::exchange(moves, {})) {
      for (const AxisMove& inner : along) {
        Move& move = moves.emplace_back(outer);
        move.from.push_back(inner.from);
        move.to.push_back(inner.to);
      }
    }
  }
  return moves;
}

AnyView select(const AnyView& packed, const Selection& selection) {
  // A block of whole strides is split into rows of one stride each, and those are then narrowed.
  std::vector<Interval> strides, groups;
  std::vector<std::int64_t> split;
  for (std::size_t axis = 0; axis < selection.size(); ++axis) {
    const Run& run = selection[axis];
    const std::int64_t row = run.count == 1 ? run.width : run.stride;
    const std::int64_t begin = std::min(run.begin, packed.shape()[axis] - run.count * row);
    strides.emplace_back(begin, begin + run.count * row);
    if (run.count != 1) {
      split.push_back(run.count);
      groups.emplace_back(0, run.count);
    }
    split.push_back(row);
    groups.emplace_back(run.begin - begin, run.begin - begin + run.width);
  }
  const AnyView block = packed.block(strides);
  return split.size() == strides.size() ? block : block.reshaped(Shape(split)).block(groups);
}

std::vector<Tile> cut(const Tile& tile, std::int64_t most) {
  std::vector<Tile> pieces;
  if (!is_empty(tile)) cut_from(tile, 0, most, pieces);
  return pieces;
}

}  // namespace ferry::mpi::detail
