// Sets of a tensor's elements, by their indices.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ferry/tensor/shape.h"

namespace ferry::mpi::detail {

/// The indices [begin, end).
struct Stretch {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const noexcept { return end - begin; }
  bool operator==(const Stretch&) const = default;
};

/// Indices along one axis. The stretches are in order, none is empty, and none touches the next.
using IndexSet = boost::container::small_vector<Stretch, 1>;

/// Adds a stretch that begins no earlier than the last one does.
void append(IndexSet& set, Stretch stretch);
IndexSet index_set(std::int64_t begin, std::int64_t end);
std::int64_t size_of(const IndexSet& set) noexcept;
IndexSet common(const IndexSet& a, const IndexSet& b);
IndexSet without(const IndexSet& a, const IndexSet& b);
IndexSet joined(const IndexSet& a, const IndexSet& b);
/// `set` together with the indices that are at most `halo` away, as far as they lie in [0, extent).
IndexSet widened(const IndexSet& set, std::int64_t halo, std::int64_t extent);

/// Every combination of one index from each axis's set. A box is a tile with one stretch on each
/// axis, and a rank's share of a block-cyclic layout is one with many. It has at least one axis.
using Tile = boost::container::small_vector<IndexSet, 3>;

/// A tile needs an axis in order to be empty, so a scalar is laid out as one element of a vector.
inline Shape with_an_axis(const Shape& shape) { return shape.rank() == 0 ? Shape{1} : shape; }

Tile whole(const Shape& shape);
std::int64_t size_of(const Tile& tile) noexcept;
bool is_empty(const Tile& tile) noexcept;
bool is_box(const Tile& tile) noexcept;
/// The number of indices along each axis, which is the shape of the tile when it is packed.
Shape shape_of(const Tile& tile);
Tile common(const Tile& a, const Tile& b);
bool overlap(const Tile& a, const Tile& b) noexcept;
bool holds(const Tile& outer, const Tile& inner) noexcept;
/// The least box around both, either of which may be empty.
Tile hull(const Tile& a, const Tile& b);
std::uint64_t hash_of(const Tile& tile) noexcept;
/// Such as "[0, 2) x [4, 8)". Only the first stretch of each axis is spelled out.
std::string to_string(const Tile& tile);

/// Any set of elements, as tiles that share none. The same operations in the same order give the
/// same tiles, which is how a sender and a receiver agree on the order of a message.
class Area {
 public:
  Area() = default;
  explicit Area(const Tile& tile) { insert(tile); }

  std::span<const Tile> tiles() const noexcept { return tiles_; }
  bool empty() const noexcept { return tiles_.empty(); }
  std::int64_t size() const noexcept;
  bool overlaps(const Tile& tile) const noexcept;
  /// The part that lies in `tile`.
  Area within(const Tile& tile) const;

  void add(const Tile& tile);
  void add(const Area& other);
  void remove(const Tile& tile);
  void remove(const Area& other);

 private:
  /// For a tile that shares no element with the others.
  void insert(Tile tile);

  std::vector<Tile> tiles_;
};

}  // namespace ferry::mpi::detail
