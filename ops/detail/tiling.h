// Choosing how to cut a product that does not fit its device. Pure arithmetic.
//
// The result is cut into blocks. A block stays on the device while its terms are added in rounds,
// each of which needs one panel of a and one of b. Whatever changes from one round or block to the
// next needs room twice, so that the next can arrive while this one is in use.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ferry/ops/detail/product.h"

namespace ferry::ops::detail {

struct TilingProblem {
  Sizes sizes;
  DType dtype;
  bool allow_tf32 = false;
  /// Of a, b and c.
  std::array<bool, 3> lies_by_columns = {};
  std::uint64_t room = 0;
  std::uint64_t largest_allocation = UINT64_MAX;
};

struct Tiling {
  /// What one round covers. Those at the far edges may be smaller.
  Sizes round;
  /// The round, or half of it along m or n. The two halves run on two streams, so that a GPU can
  /// start on one while the last thread blocks of the other drain.
  Sizes tile;
  /// Whether to finish a row of blocks before the next row, or a column before the next column.
  bool by_rows;
  /// For how many rounds at once a, b and c need room: 1 or 2.
  std::array<int, 3> copies;
  /// All of that room.
  std::uint64_t bytes;
};

/// The one that should finish first. Empty if none fits. For 16-bit types k is never cut, because
/// c would round the sum after each round.
std::optional<Tiling> choose_tiling(const TilingProblem& problem);

}  // namespace ferry::ops::detail
