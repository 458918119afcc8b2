#include "ferry/mpi/detail/tile_index.h"

#define BOOST_ALLOW_DEPRECATED_HEADERS  // Boost 1.74's geometry includes some of them itself.

#include <algorithm>
#include <boost/geometry/algorithms/covered_by.hpp>
#include <boost/geometry/algorithms/disjoint.hpp>
#include <boost/geometry/algorithms/equals.hpp>
#include <boost/geometry/geometries/box.hpp>
#include <boost/geometry/geometries/point.hpp>
#include <boost/geometry/index/rtree.hpp>
#include <boost/geometry/strategies/strategies.hpp>
#include <numeric>

namespace ferry::mpi::detail {
namespace {

namespace geometry = boost::geometry;

constexpr std::size_t kIndexedAxes = 3;
// Rounding large indices to doubles may make separate boxes overlap, but never the reverse. That is
// harmless, because `near` may return extra ids.
using Point = geometry::model::point<double, kIndexedAxes, geometry::cs::cartesian>;
using Entry = std::pair<geometry::model::box<Point>, std::size_t>;

std::vector<std::size_t> longest_first(const Shape& shape) {
  std::vector<std::size_t> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](std::size_t axis) { return shape[axis]; });
  return axes;
}

}  // namespace

struct TileIndex::Tree {
  /// The tree is balanced by volumes, so no box may be flat. An axis ends at `end - 0.5`, which
  /// gives one index some width and keeps adjacent tiles from touching.
  Entry::first_type box_around(const Tile& tile) const {
    std::array<double, kIndexedAxes> low{}, high{1, 1, 1};
    for (std::size_t i = 0; i < std::min(axes.size(), kIndexedAxes); ++i) {
      low[i] = static_cast<double>(tile[axes[i]].front().begin);
      high[i] = static_cast<double>(tile[axes[i]].back().end) - 0.5;
    }
    return {{low[0], low[1], low[2]}, {high[0], high[1], high[2]}};
  }

  std::vector<std::size_t> axes;
  geometry::index::rtree<Entry, geometry::index::quadratic<8>> entries{};
};

TileIndex::TileIndex(std::vector<std::size_t> axes)
    : tree_(std::make_unique<Tree>(Tree{std::move(axes)})) {}

TileIndex::TileIndex(const Shape& shape) : TileIndex(longest_first(shape)) {}

TileIndex::TileIndex(const TileIndex& other) : tree_(std::make_unique<Tree>(*other.tree_)) {}

TileIndex::~TileIndex() = default;

void TileIndex::insert(const Tile& tile, std::size_t id) {
  if (!is_empty(tile)) tree_->entries.insert({tree_->box_around(tile), id});
}

void TileIndex::erase(const Tile& tile, std::size_t id) {
  if (!is_empty(tile)) tree_->entries.remove({tree_->box_around(tile), id});
}

std::vector<std::size_t> TileIndex::near(const Tile& tile) const {
  if (is_empty(tile)) return {};
  std::vector<Entry> entries;
  tree_->entries.query(geometry::index::intersects(tree_->box_around(tile)),
                       std::back_inserter(entries));
  std::vector<std::size_t> found(entries.size());
  std::ranges::transform(entries, found.begin(), &Entry::second);
  std::ranges::sort(found);
  return found;
}

}  // namespace ferry::mpi::detail
