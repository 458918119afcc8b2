// The partition whose boxes the user lists. It is apart because Boost's R-tree is slow to compile.
#define BOOST_ALLOW_DEPRECATED_HEADERS  // Boost 1.74's geometry includes some of them itself.

#include <boost/geometry/algorithms/disjoint.hpp>
#include <boost/geometry/geometries/box.hpp>
#include <boost/geometry/geometries/point.hpp>
#include <boost/geometry/index/rtree.hpp>
#include <boost/geometry/strategies/strategies.hpp>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/hash.h"
#include "ferry/mpi/detail/partition.h"

namespace ferry::mpi::detail {
namespace {

namespace geometry = boost::geometry;

constexpr std::size_t kIndexedAxes = 3;
// Rounding may bring boxes together but never parts them, and the tree only proposes candidates.
using Point = geometry::model::point<double, kIndexedAxes, geometry::cs::cartesian>;
using Entry = std::pair<geometry::model::box<Point>, int>;
using Tree = geometry::index::rtree<Entry, geometry::index::linear<8>>;

class Listed final : public Partition {
 public:
  explicit Listed(std::vector<Tile> tiles) : tiles_(std::move(tiles)) {
    ranks = static_cast<int>(tiles_.size());
    bounds = Tile(tiles_.front().size());
    for (const Tile& tile : tiles_) {
      bounds = hull(bounds, tile);
      hash = mix(hash, hash_of(tile));
    }
    build_tree();
    std::int64_t left = size_of(bounds);
    for (int rank = 0; rank < ranks && is_disjoint; ++rank) {
      const Tile& tile = tiles_[rank];
      is_disjoint = std::ranges::none_of(ranks_near(tile), [&](int other) {
        return other != rank && overlap(tile, tiles_[other]);
      });
      left -= size_of(tile);
    }
    is_solid = is_disjoint && left == 0;
    description = "listed boxes with checksum " + std::to_string(hash % 100000);
  }

  Tile tile_of(int rank) const override { return tiles_[rank]; }

  std::vector<int> ranks_near(const Tile& tile) const override {
    if (is_empty(tile)) return {};
    std::vector<Entry> entries;
    tree_.query(geometry::index::intersects(box_around(tile)), std::back_inserter(entries));
    std::vector<int> found(entries.size());
    std::ranges::transform(entries, found.begin(), &Entry::second);
    return found;
  }

 private:
  void build_tree() {
    for (std::size_t axis = 0; axis < bounds.size() && axes_.size() < kIndexedAxes; ++axis) {
      const auto is_cut = [&](const Tile& tile) {
        return !is_empty(tile) && tile[axis] != bounds[axis];
      };
      if (std::ranges::any_of(tiles_, is_cut)) axes_.push_back(axis);
    }
    std::vector<Entry> entries;
    for (int rank = 0; rank < ranks; ++rank) {
      if (!is_empty(tiles_[rank])) entries.emplace_back(box_around(tiles_[rank]), rank);
    }
    tree_ = Tree(entries);
  }

  Entry::first_type box_around(const Tile& tile) const {
    std::array<double, kIndexedAxes> low{}, high{};
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      low[i] = static_cast<double>(tile[axes_[i]].front().begin);
      high[i] = static_cast<double>(tile[axes_[i]].back().end - 1);
    }
    return {{low[0], low[1], low[2]}, {high[0], high[1], high[2]}};
  }

  std::vector<Tile> tiles_;
  std::vector<std::size_t> axes_;  // The first few along which the boxes differ.
  Tree tree_;
};

}  // namespace

SharedPartition listed(int ranks, const Shape& shape,
                       std::span<const std::vector<Interval>> boxes) {
  if (std::ssize(boxes) != ranks) {
    throw Error(ErrorCode::kInvalidArgument, "there are " + std::to_string(boxes.size()) +
                                                 " boxes for " + std::to_string(ranks) + " ranks");
  }
  std::vector<Tile> tiles;
  tiles.reserve(ranks);
  for (const std::vector<Interval>& box : boxes)
    tiles.push_back(checked_box(shape, box, "the box of rank " + std::to_string(tiles.size())));
  return std::make_shared<Listed>(std::move(tiles));
}

}  // namespace ferry::mpi::detail
