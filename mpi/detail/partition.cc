#include "ferry/mpi/detail/partition.h"

#include <algorithm>
#include <numeric>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/hash.h"
#include "ferry/mpi/detail/sorted.h"
#include "ferry/mpi/detail/tile_index.h"

namespace ferry::mpi::detail {
namespace {

/// The limit on the blocks along a cyclic axis, because planning lists them one by one.
constexpr std::int64_t kMostBlocks = std::int64_t{1} << 24;

/// How one axis is divided among `parts` ranks: evenly, or cyclically if `block` is set.
struct Cut {
  std::int64_t extent;
  std::int64_t parts;
  std::optional<std::int64_t> block;

  std::int64_t start_of(std::int64_t part) const {
    return static_cast<std::int64_t>(static_cast<__int128>(extent) * part / parts);
  }
  /// Which part has `index`, or for a cyclic axis, which block.
  std::int64_t turn_at(std::int64_t index) const {
    if (block) return index / *block;
    return static_cast<std::int64_t>((static_cast<__int128>(index + 1) * parts - 1) / extent);
  }

  IndexSet indices_of(std::int64_t part) const {
    if (!block || extent == 0) return index_set(start_of(part), start_of(part + 1));
    IndexSet set;
    for (std::int64_t turn = part; turn <= turn_at(extent - 1); turn += parts) {
      const std::int64_t begin = turn * *block;
      set.push_back({begin, begin + std::min(*block, extent - begin)});
    }
    return set;
  }

  std::vector<int> parts_meeting(const IndexSet& set) const {
    std::vector<int> found;
    for (const auto [begin, end] : set) {
      const std::int64_t first = turn_at(begin);
      for (std::int64_t turn = first; turn <= turn_at(end - 1) && turn - first < parts; ++turn)
        found.push_back(static_cast<int>(turn % parts));
    }
    return sorted_unique(std::move(found));
  }
};

class Grid final : public Partition {
 public:
  Tile tile_of(int rank) const override {
    Tile tile(cuts.size());
    for (std::size_t axis = cuts.size(); axis-- > 0; rank /= static_cast<int>(cuts[axis].parts))
      tile[axis] = cuts[axis].indices_of(rank % cuts[axis].parts);
    return tile;
  }

  std::vector<int> ranks_near(const Tile& tile) const override {
    std::vector<int> found{0};
    for (std::size_t axis = 0; axis < cuts.size(); ++axis) {
      const std::vector<int> parts = cuts[axis].parts_meeting(tile[axis]);
      for (const int outer : std::exchange(found, {})) {
        for (const int part : parts)
          found.push_back(outer * static_cast<int>(cuts[axis].parts) + part);
      }
    }
    return found;
  }

  std::vector<Cut> cuts;
};

class Undivided final : public Partition {
 public:
  Tile tile_of(int rank) const override {
    return !owner || rank == *owner ? bounds : Tile(bounds.size());
  }

  std::vector<int> ranks_near(const Tile& /*tile*/) const override {
    std::vector<int> found(owner ? 1 : ranks);
    std::iota(found.begin(), found.end(), owner.value_or(0));
    return found;
  }

  std::optional<int> owner;
};

class Listed final : public Partition {
 public:
  explicit Listed(std::vector<Tile> tiles)
      : tiles_(std::move(tiles)), index_(axes_that_are_cut(tiles_)) {
    ranks = static_cast<int>(tiles_.size());
    bounds = Tile(tiles_.front().size());
    for (int rank = 0; rank < ranks; ++rank) {
      const Tile& tile = tiles_[rank];
      const auto meets = [&](std::size_t earlier) { return overlap(tile, tiles_[earlier]); };
      is_disjoint = is_disjoint && std::ranges::none_of(index_.near(tile), meets);
      index_.insert(tile, rank);
      bounds = hull(bounds, tile);
      hash = mix(hash, hash_of(tile));
    }
    std::int64_t left = size_of(bounds);
    for (const Tile& tile : tiles_) left -= is_disjoint ? size_of(tile) : 0;
    is_solid = left == 0;
    description = "listed boxes with checksum " + std::to_string(hash % 100000);
  }

  Tile tile_of(int rank) const override { return tiles_[rank]; }

  std::vector<int> ranks_near(const Tile& tile) const override {
    const std::vector<std::size_t> found = index_.near(tile);
    return {found.begin(), found.end()};
  }

 private:
  static std::vector<std::size_t> axes_that_are_cut(const std::vector<Tile>& tiles) {
    const auto one = std::ranges::find_if_not(tiles, is_empty);
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < tiles.front().size(); ++axis) {
      const auto differs = [&](const Tile& tile) {
        return !is_empty(tile) && tile[axis] != (*one)[axis];
      };
      if (std::ranges::any_of(tiles, differs)) axes.push_back(axis);
    }
    return axes;
  }

  std::vector<Tile> tiles_;
  TileIndex index_;
};

void require_axes(const Shape& shape, const Shape& given, const char* what) {
  if (given.rank() <= shape.rank() && given.size() != 0) return;
  throw Error(ErrorCode::kInvalidShape, std::string("the ") + what + " " + to_string(given) +
                                            " needs positive numbers, and no more than " +
                                            to_string(shape) + " has axes");
}

}  // namespace

SharedPartition on_grid(int ranks, const Shape& shape, const Shape& grid,
                        const std::optional<Shape>& block) {
  require_axes(shape, grid, "grid");
  if (block) require_axes(shape, *block, "block");
  if (std::cmp_not_equal(grid.size(), ranks)) {
    throw Error(ErrorCode::kInvalidShape, "the grid " + to_string(grid) + " has " +
                                              std::to_string(grid.size()) + " places for " +
                                              std::to_string(ranks) + " ranks");
  }
  const auto made = std::make_shared<Grid>();
  made->ranks = ranks;
  made->bounds = whole(shape);
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    Cut& cut = made->cuts.emplace_back(Cut{shape[axis], axis < grid.rank() ? grid[axis] : 1});
    if (block && axis < block->rank() && cut.parts > 1) cut.block = (*block)[axis];
    if (cut.block && (cut.extent - 1) / *cut.block >= kMostBlocks) {
      throw Error(ErrorCode::kInvalidShape, "blocks of " + to_string(*block) + " cut axis " +
                                                std::to_string(axis) + " of " + to_string(shape) +
                                                " into more than 2^24 pieces");
    }
    made->hash = mix(made->hash, cut.extent, cut.parts, cut.block.value_or(0));
  }
  made->description = (block ? "cyclic blocks of " + to_string(*block) : "blocks") +
                      " on a grid of " + to_string(grid);
  return made;
}

SharedPartition undivided(int ranks, const Shape& shape, std::optional<int> owner) {
  if (owner) require_rank(*owner, ranks);
  const auto made = std::make_shared<Undivided>();
  made->owner = owner;
  made->ranks = ranks;
  made->is_disjoint = owner || ranks == 1;
  made->bounds = whole(shape);
  made->hash = mix(hash_of(made->bounds), owner.value_or(-1));
  made->description = owner ? "all on rank " + std::to_string(*owner) : "replicated";
  return made;
}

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

void require_rank(int rank, int ranks) {
  if (rank >= 0 && rank < ranks) return;
  throw Error(ErrorCode::kInvalidArgument,
              "there is no rank " + std::to_string(rank) + " among " + std::to_string(ranks));
}

Tile checked_box(const Shape& shape, std::span<const Interval> box, const std::string& owner) {
  if (box.size() > shape.rank()) {
    throw Error(ErrorCode::kInvalidShape, owner + " has " + std::to_string(box.size()) +
                                              " axes, which is too many for " + to_string(shape));
  }
  Tile tile = whole(shape);
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const auto [begin, end] = box[axis];
    if (begin < 0 || end < begin || end > shape[axis]) {
      throw Error(ErrorCode::kInvalidShape, owner + " has indices [" + std::to_string(begin) +
                                                ", " + std::to_string(end) + ") on axis " +
                                                std::to_string(axis) + ", which " +
                                                to_string(shape) + " has not");
    }
    tile[axis] = index_set(begin, end);
  }
  return tile;
}

}  // namespace ferry::mpi::detail
