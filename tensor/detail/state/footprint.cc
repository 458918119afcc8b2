#include "ferry/tensor/detail/state/footprint.h"

#include <cstdint>
#include <numeric>
#include <optional>

namespace ferry::detail {
namespace {

using Digits = boost::container::small_vector<std::size_t, 4>;

/// The size of the hull of one row.
std::size_t row_span(const Footprint& footprint) noexcept {
  const Repeat outer = footprint.repeats().back();
  return footprint.hull().size() - (outer.count - 1) * outer.stride;
}

/// The rows whose hulls overlap `range`, which overlaps the footprint's hull. It may be empty.
Range rows_near(const Footprint& footprint, Range range) noexcept {
  const Repeat outer = footprint.repeats().back();
  const std::size_t first_end = footprint.offset() + row_span(footprint);
  return {range.begin < first_end ? 0 : (range.begin - first_end) / outer.stride + 1,
          std::min(outer.count, (range.end - 1 - footprint.offset()) / outer.stride + 1)};
}

/// Splits `distance` into steps along each of `repeats`, and adds `times` as many to `digits`.
/// Digit 0 counts single bytes, and digit i + 1 steps of repeat i.
void add_digits(Digits& digits, const Footprint::Repeats& repeats, std::size_t distance,
                std::size_t times) noexcept {
  for (std::size_t i = repeats.size(); i-- > 0;) {
    digits[i + 1] += distance / repeats[i].stride * times;
    distance %= repeats[i].stride;
  }
  digits[0] += distance * times;
}

/// How far the last byte of `part` is from its first, along each axis of `grid`.
Digits reach_along(const Footprint::Repeats& grid, const Footprint& part) {
  Digits digits(grid.size() + 1);
  digits[0] = part.width() - 1;
  for (const Repeat& repeat : part.repeats())
    add_digits(digits, grid, repeat.stride, repeat.count - 1);
  return digits;
}

/// The box around both, with an axis for each stride of `grid` that it can keep.
std::optional<Footprint> bounding_box(const Footprint& a, const Footprint& b,
                                      Footprint::Repeats grid) {
  const Digits reach_a = reach_along(grid, a);
  const Digits reach_b = reach_along(grid, b);

  // From the outermost axis inwards, find how many steps `b` starts after `a`. An offset alone is
  // ambiguous: one row down and two columns left is the same as almost a whole row to the right.
  // Take the reading that puts their centres closer.
  using Wide = __int128;
  Wide apart = Wide{b.offset()} - Wide{a.offset()};
  Wide inner_a = a.hull().size();
  Wide inner_b = b.hull().size();
  Wide offset = a.offset();
  Digits counts(grid.size() + 1);
  for (std::size_t axis = counts.size(); axis-- > 0;) {
    const Wide stride = axis == 0 ? 1 : grid[axis - 1].stride;
    inner_a -= reach_a[axis] * stride;
    inner_b -= reach_b[axis] * stride;
    const Wide centres = 2 * apart + inner_b - inner_a;
    const Wide steps = (centres + (centres < 0 ? -stride : stride)) / (2 * stride);
    apart -= steps * stride;
    const Wide first = std::min<Wide>(0, steps);
    counts[axis] = std::max<Wide>(reach_a[axis], steps + reach_b[axis]) - first + 1;
    offset += first * stride;
  }
  Footprint box({0, counts.at(0)});
  for (std::size_t axis = 1; axis < counts.size(); ++axis) {
    const Repeat outer{counts[axis], grid[axis - 1].stride};
    if (outer.stride < box.hull().size()) {
      // In `a` or `b`, this axis is merged with the one inside it, so the box cannot keep it.
      grid.erase(grid.begin() + axis - 1);
      return bounding_box(a, b, std::move(grid));
    }
    if (Wide{outer.count - 1} * outer.stride > INT64_MAX) return std::nullopt;
    box.repeat(outer);
  }
  return offset < 0 ? std::nullopt : std::optional(box.at(static_cast<std::size_t>(offset)));
}

/// One footprint for both, if `next` continues `last` along one axis and matches it along the rest.
std::optional<Footprint> joined(const Footprint& last, const Footprint& next) {
  if (last.repeats().size() != next.repeats().size() || next.offset() < last.offset())
    return std::nullopt;
  const std::size_t apart = next.offset() - last.offset();
  bool grown = apart == last.width();
  if (!grown && last.width() != next.width()) return std::nullopt;
  Footprint both({last.offset(), last.offset() + last.width() + (grown ? next.width() : 0)});
  for (std::size_t i = 0; i < last.repeats().size(); ++i) {
    Repeat repeat = last.repeats()[i];
    if (repeat.stride != next.repeats()[i].stride || repeat.stride < both.hull().size())
      return std::nullopt;
    if (!grown && apart == repeat.count * repeat.stride) {
      repeat.count += next.repeats()[i].count;
      grown = true;
    } else if (repeat.count != next.repeats()[i].count) {
      return std::nullopt;
    }
    both.repeat(repeat);
  }
  return grown ? std::optional(std::move(both)) : std::nullopt;
}

}  // namespace

void Footprint::repeat(Repeat outer) {
  if (outer.count == 1) return;
  if (repeats_.empty() && outer.stride == width_) {
    width_ *= outer.count;
  } else if (!repeats_.empty() && outer.stride == repeats_.back().count * repeats_.back().stride) {
    repeats_.back().count *= outer.count;
  } else {
    repeats_.push_back(outer);
  }
  hull_.end += (outer.count - 1) * outer.stride;
}

Footprint Footprint::at(std::size_t offset) const {
  Footprint moved = *this;
  moved.hull_ = {offset, offset + hull_.size()};
  return moved;
}

Footprint Footprint::rows(std::size_t first, std::size_t last) const {
  const std::size_t stride = repeats_.back().stride;
  Footprint part = *this;
  part.hull_.begin += first * stride;
  part.hull_.end -= (repeats_.back().count - last) * stride;
  part.repeats_.back().count = last - first;
  if (last - first == 1) part.repeats_.pop_back();
  return part;
}

std::size_t Footprint::count_before(std::size_t byte) const noexcept {
  if (byte <= hull_.begin) return 0;
  std::size_t distance = byte - hull_.begin;
  std::size_t inner = size();
  std::size_t count = 0;
  for (std::size_t i = repeats_.size(); i-- > 0;) {
    const std::size_t whole = distance / repeats_[i].stride;
    if (whole >= repeats_[i].count) return count + inner;
    inner /= repeats_[i].count;
    count += whole * inner;
    distance %= repeats_[i].stride;
  }
  return count + std::min(distance, width_);
}

std::size_t Footprint::nth(std::size_t index) const noexcept {
  std::size_t byte = hull_.begin + index % width_;
  index /= width_;
  for (const Repeat& repeat : repeats_) {
    byte += index % repeat.count * repeat.stride;
    index /= repeat.count;
  }
  return byte;
}

void Footprint::clip(Range range, FunctionRef<void(const Footprint&)> visitor) const {
  if (range.contains(hull_)) return visitor(*this);
  if (range.clip(hull_).empty()) return;
  if (is_contiguous()) return visitor(range.clip(hull_));
  auto [first, last] = rows_near(*this, range);
  if (first >= last) return;
  const std::size_t stride = repeats_.back().stride;
  if (offset() + first * stride < range.begin) {
    rows(first, first + 1).clip(range, visitor);
    if (++first == last) return;
  }
  const bool last_is_cut = offset() + (last - 1) * stride + row_span(*this) > range.end;
  if (first < last - last_is_cut) visitor(rows(first, last - last_is_cut));
  if (last_is_cut) rows(last - 1, last).clip(range, visitor);
}

bool Footprint::rows_overlap(const Footprint& other) const {
  if (is_contiguous()) return other.count_before(hull_.end) > other.count_before(hull_.begin);
  if (other.is_contiguous() || other.repeats_.back().stride > repeats_.back().stride)
    return other.rows_overlap(*this);
  const std::size_t stride = repeats_.back().stride;
  const std::size_t other_stride = other.repeats_.back().stride;
  if (stride == other_stride) {
    // With equal strides, if rows i and j overlap then so do rows i - 1 and j - 1. So it is enough
    // to test the first row of the footprint that starts later.
    const bool earlier = offset() < other.offset();
    return (earlier ? other : *this).rows(0, 1).overlaps(earlier ? *this : other);
  }
  // Away from the ends of `other`, the rows line up with it in the same way every `cycle` rows, so
  // one cycle is enough to test.
  const std::size_t cycle = other_stride / std::gcd(stride, other_stride);
  const auto [first, last] = rows_near(*this, other.hull_);
  for (std::size_t row = first; row < last && row <= first + cycle; ++row) {
    if (rows(row, row + 1).overlaps(other)) return true;
  }
  return false;
}

bool Footprint::rows_hold(const Footprint& part) const {
  Digits last = reach_along(repeats_, part);
  add_digits(last, repeats_, part.offset() - offset(), 1);
  for (std::size_t i = 0; i < repeats_.size(); ++i) {
    if (last[i + 1] >= repeats_[i].count) return false;
  }
  return last[0] < width_;
}

std::size_t Footprint::packed_stride(std::size_t stride) const noexcept {
  std::size_t inner = size();
  std::size_t packed = 0;
  for (std::size_t i = repeats_.size(); i-- > 0;) {
    inner /= repeats_[i].count;
    packed += stride / repeats_[i].stride * inner;
    stride %= repeats_[i].stride;
  }
  return packed + stride;
}

Footprint bounding(const Footprint& a, const Footprint& b, Range limit) {
  if (a.holds(b)) return a;
  if (b.holds(a)) return b;
  const Range around = a.hull().join(b.hull());
  if (a.is_contiguous() && b.is_contiguous()) return around;
  Footprint::Repeats grid = a.repeats();
  grid.insert(grid.end(), b.repeats().begin(), b.repeats().end());
  std::ranges::sort(grid, {}, &Repeat::stride);
  grid.erase(std::ranges::unique(grid, {}, &Repeat::stride).begin(), grid.end());
  const std::optional<Footprint> box = bounding_box(a, b, std::move(grid));
  const bool serves = box && box->size() < around.size() && limit.contains(box->hull()) &&
                      box->holds(a) && box->holds(b);
  return serves ? *box : around;
}

std::string to_string(const Footprint& footprint) {
  std::string text = "bytes [" + std::to_string(footprint.offset()) + ", " +
                     std::to_string(footprint.offset() + footprint.width()) + ")";
  for (const Repeat& repeat : footprint.repeats())
    text += " x " + std::to_string(repeat.count) + " every " + std::to_string(repeat.stride);
  return text;
}

void append(Pieces& pieces, const Footprint& piece) {
  pieces.push_back(piece);
  while (pieces.size() > 1) {
    std::optional<Footprint> both = joined(pieces[pieces.size() - 2], pieces.back());
    if (!both) return;
    pieces.pop_back();
    pieces.back() = std::move(*both);
  }
}

std::size_t total_size(const Pieces& pieces) noexcept {
  std::size_t total = 0;
  for (const Footprint& piece : pieces) total += piece.size();
  return total;
}

Range hull(const Pieces& pieces) noexcept {
  Range all = pieces.front().hull();
  for (const Footprint& piece : pieces) all = all.join(piece.hull());
  return all;
}

std::vector<Pieces> cut(const Pieces& pieces, std::size_t bytes) {
  std::vector<Pieces> lists;
  std::size_t room = 0;
  for (const Footprint& piece : pieces) {
    for (std::size_t done = 0; done < piece.size();) {
      if (room == 0) {
        lists.emplace_back();
        room = bytes;
      }
      const std::size_t size = std::min(room, piece.size() - done);
      piece.clip({piece.nth(done), piece.nth(done + size - 1) + 1},
                 [&](const Footprint& part) { lists.back().push_back(part); });
      done += size;
      room -= size;
    }
  }
  return lists;
}

}  // namespace ferry::detail
