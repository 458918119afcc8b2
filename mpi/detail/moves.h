// Describes a copy between two packed tiles by as few strided views as possible. A tile is *packed*
// when its elements are stored in row-major order with no gaps.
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

/// One strided copy. Its two sides have the same widths and counts.
struct Move {
  Selection from;
  Selection to;
};

/// The moves that copy the elements of `part` from the packed tile `from` to the packed tile `to`.
/// Both must contain `part`. Evenly spaced blocks share one move.
std::vector<Move> moves_of(const Tile& part, const Tile& from, const Tile& to);

/// A view of the selected elements of `packed`, which has the shape of the tile. An axis whose run
/// has a count other than 1 becomes two axes, of extents `count` and `width`.
AnyView select(const AnyView& packed, const Selection& selection);

/// Cuts `tile` into tiles of at most `most` elements, in row-major order.
std::vector<Tile> cut(const Tile& tile, std::int64_t most);

}  // namespace ferry::mpi::detail
