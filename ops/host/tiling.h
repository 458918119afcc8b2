// How the host cuts a task into tiles that stay in the first-level cache, and shares them out.
#pragma once

#include "ferry/ops/detail/layout.h"

namespace ferry::ops::cpu {

/// A tile has some indices of one kept axis, its rows, and some of one folded axis, its columns. A
/// band is all the tiles of the same rows. Without folds, any axis can serve as a kept one.
struct Tiling {
  using Axis = detail::Layout::Axis;
  using Offsets = std::array<std::int64_t, detail::kMostOperands>;

  Tiling(const detail::Layout& layout, const detail::Program& program);

  /// Sets where a band starts in each operand, and returns how many rows it has.
  std::int64_t place_band(std::int64_t band, Offsets& offsets) const;
  /// Sets where a tile starts within its band, and returns how many columns it has.
  std::int64_t place_tile(std::int64_t tile, Offsets& offsets) const;

  /// The tile's own axis comes first in each.
  detail::Layout::Axes kept, folded;
  std::size_t operands;
  std::uint32_t varying = 0;   // As for `Schedule`.
  std::int64_t rows, columns;  // Of a whole tile.
  std::int64_t bands, tiles_in_band;
  /// Whether a tile holds one column after another, so that vectors run across rows.
  bool is_across = false;
  std::int64_t threads;
  /// Among how many threads a band's tiles are shared, each with partial results of its own.
  std::int64_t splits = 1;
};

}  // namespace ferry::ops::cpu
