// Copies between packed tiles, as few strided views as will do.
#pragma once

#include <vector>

#include "ferry/mpi/detail/sets.h"
#include "ferry/tensor/view.h"

namespace ferry::mpi::detail {

/// Along one axis: `count` groups of `width` places, which start `stride` apart.
struct Run {
  std::int64_t begin = 0;
  std::int64_t width = 0;
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

/// Some of a packed tile's elements: a run for each axis.
using Selection = boost::container::small_vector<Run, 3>;

/// The two sides have the same widths and counts.
struct Move {
  Selection from;
  Selection to;
};

/// Copies the elements of `part` from the packed tile `from` to the packed tile `to`, both of which
/// hold it. Blocks that come at regular steps share a move.
std::vector<Move> moves_of(const Tile& part, const Tile& from, const Tile& to);

/// `packed` has the shape of the tile. An axis whose count is not 1 becomes two.
AnyView select(const AnyView& packed, const Selection& selection);

/// Cuts `tile` into tiles of at most `most` elements, in row-major order.
std::vector<Tile> cut(const Tile& tile, std::int64_t most);

}  // namespace ferry::mpi::detail
