// Finds the tiles that lie near another, among many.
#pragma once

#include <memory>
#include <vector>

#include "ferry/mpi/detail/sets.h"

namespace ferry::mpi::detail {

/// An R-tree over the boxes around the tiles. Empty tiles are left out.
class TileIndex {
 public:
  /// It looks only at the first three of `axes`, so they should be those that tell tiles apart.
  explicit TileIndex(std::vector<std::size_t> axes);
  /// Over the longest axes.
  explicit TileIndex(const Shape& shape);
  TileIndex(const TileIndex& other);
  TileIndex& operator=(const TileIndex&) = delete;
  ~TileIndex();

  void insert(const Tile& tile, std::size_t id);
  void erase(const Tile& tile, std::size_t id);
  /// In order, the ids of all tiles that overlap `tile`, and perhaps of some others.
  std::vector<std::size_t> near(const Tile& tile) const;

 private:
  struct Tree;

  std::unique_ptr<Tree> tree_;
};

}  // namespace ferry::mpi::detail
