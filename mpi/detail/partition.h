// The ways to give each rank a tile, before any halo is added.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ferry/mpi/detail/sets.h"

namespace ferry::mpi::detail {

/// Gives each rank a tile. No query takes time in proportion to the number of ranks, unless its
/// result is that long.
class Partition {
 public:
  virtual ~Partition() = default;

  virtual Tile tile_of(int rank) const = 0;
  /// In any order, every rank whose tile overlaps `tile`, and perhaps some others.
  virtual std::vector<int> ranks_near(const Tile& tile) const = 0;

  int ranks = 0;
  /// Whether no two ranks' tiles overlap.
  bool is_disjoint = true;
  /// A box around all the tiles.
  Tile bounds;
  /// Whether the tiles are known to fill `bounds`.
  bool is_solid = true;
  std::uint64_t hash = 0;
  std::string description;
};

using SharedPartition = std::shared_ptr<const Partition>;

// These throw `kInvalidShape` or `kInvalidArgument`, as layout.h says.

/// With no `block`, each rank gets one box. Otherwise blocks of that shape are dealt out in turn.
SharedPartition on_grid(int ranks, const Shape& shape, const Shape& grid,
                        const std::optional<Shape>& block = std::nullopt);
/// All of it for `owner`, or for every rank if there is none.
SharedPartition undivided(int ranks, const Shape& shape, std::optional<int> owner);
SharedPartition listed(int ranks, const Shape& shape, std::span<const std::vector<Interval>> boxes);

/// Throws `kInvalidArgument` unless `rank` is one of `ranks`.
void require_rank(int rank, int ranks);

/// Axes left out at the end are whole. Throws `kInvalidShape`, naming `owner` and the axis.
Tile checked_box(const Shape& shape, std::span<const Interval> box, const std::string& owner);

}  // namespace ferry::mpi::detail
