// Sets of bytes of one storage: a contiguous range, or the rows of a box.
#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <string>
#include <vector>

#include "ferry/tensor/detail/state/function_ref.h"

namespace ferry::detail {

/// The bytes [begin, end).
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const noexcept { return end - begin; }
  bool empty() const noexcept { return begin >= end; }
  bool overlaps(Range other) const noexcept { return begin < other.end && other.begin < end; }
  bool contains(Range other) const noexcept { return begin <= other.begin && other.end <= end; }
  Range clip(Range other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  Range join(Range other) const noexcept {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  bool operator==(const Range&) const = default;
};

/// `count` copies of something, each `stride` bytes after the one before.
struct Repeat {
  std::size_t count;
  std::size_t stride;

  bool operator==(const Repeat&) const = default;
};

/// A run of `width` bytes at `offset`, repeated along any number of axes. Rows 2 to 4 and columns 1
/// to 2 of a matrix of 10 floats a row are 8 bytes at offset 84, repeated {3, 40}.
///
/// Each repeat is of everything inside it, and its stride is at least as long as that, so the bytes
/// come in rising order and none comes twice. The copies that the outermost repeat makes are called
/// rows here. Repeats that merely continue what is inside them are merged into it.
class Footprint {
 public:
  using Repeats = boost::container::small_vector<Repeat, 2>;

  Footprint() noexcept = default;
  Footprint(Range range) noexcept : hull_(range), width_(range.size()) {}

  std::size_t offset() const noexcept { return hull_.begin; }
  std::size_t width() const noexcept { return width_; }
  /// The innermost first.
  const Repeats& repeats() const noexcept { return repeats_; }
  bool is_contiguous() const noexcept { return width_ == hull_.size(); }
  /// From its first byte to its last, with the gaps.
  Range hull() const noexcept { return hull_; }
  /// The number of bytes, without the gaps.
  std::size_t size() const noexcept {
    std::size_t bytes = width_;
    for (const Repeat& repeat : repeats_) bytes *= repeat.count;
    return bytes;
  }

  /// Adds an outermost repeat, whose stride is at least the hull's size.
  void repeat(Repeat outer);
  Footprint& operator=(Range range) noexcept {
    hull_ = range;
    width_ = range.size();
    repeats_.clear();
    return *this;
  }
  /// The same shape, starting at `offset`.
  Footprint at(std::size_t offset) const;
  /// The rows [first, last). The footprint must not be contiguous.
  Footprint rows(std::size_t first, std::size_t last) const;

  /// How many of its bytes lie before `byte`. That is where `byte` is when they are packed.
  std::size_t count_before(std::size_t byte) const noexcept;
  /// The inverse of `count_before`: the offset in the storage of the footprint's byte number
  /// `index`.
  std::size_t nth(std::size_t index) const noexcept;

  /// Calls `visitor` with the part that lies in `range`, as a few footprints in rising order.
  void clip(Range range, FunctionRef<void(const Footprint&)> visitor) const;

  /// Whether they share a byte. Exact.
  bool overlaps(const Footprint& other) const {
    if (!hull_.overlaps(other.hull_)) return false;
    return (is_contiguous() && other.is_contiguous()) || rows_overlap(other);
  }

  /// Whether all of `part` lies in this, and still has fixed strides once this is packed.
  bool holds(const Footprint& part) const {
    return hull_.contains(part.hull_) && (is_contiguous() || rows_hold(part));
  }
  /// What `stride` becomes once this footprint is packed, for a stride of a part that it `holds`.
  std::size_t packed_stride(std::size_t stride) const noexcept;

  bool operator==(const Footprint& other) const noexcept {
    return hull_ == other.hull_ && width_ == other.width_ &&
           (is_contiguous() || repeats_ == other.repeats_);
  }
  bool operator==(Range range) const noexcept { return hull_ == range && is_contiguous(); }

 private:
  bool rows_overlap(const Footprint& other) const;
  bool rows_hold(const Footprint& part) const;

  Range hull_;
  std::size_t width_ = 0;
  Repeats repeats_;
};

/// A small footprint within `limit` that `holds` both: the bounding box if they are boxes of one
/// shape, else the range from the first byte to the last.
Footprint bounding(const Footprint& a, const Footprint& b, Range limit);

/// Such as "bytes [0, 16)" or "bytes [84, 92) x 3 every 40".
std::string to_string(const Footprint& footprint);

/// Footprints that share no byte, in no particular order.
using Pieces = std::vector<Footprint>;

/// Adds `piece`, joined to the last ones where together they are one footprint.
void append(Pieces& pieces, const Footprint& piece);
inline void append(Pieces& pieces, Range piece) {
  if (!pieces.empty() && pieces.back().hull().end == piece.begin)
    return append(pieces, Footprint(piece));
  pieces.emplace_back(piece);
}
std::size_t total_size(const Pieces& pieces) noexcept;
/// From the first byte of any piece to the last. The list must not be empty.
Range hull(const Pieces& pieces) noexcept;
/// Cuts the pieces into lists of about `bytes` each.
std::vector<Pieces> cut(const Pieces& pieces, std::size_t bytes);

}  // namespace ferry::detail
