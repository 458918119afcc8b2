// Random shapes and views.
#pragma once

#include <utility>

#include "tests/model/dice.h"
#include "tests/model/view.h"

namespace ferry::model {

/// Of at most `limit` elements, and usually more than half as many. Empty only if the limit is 0.
Axes random_shape(Dice& dice, int rank, std::int64_t limit);

/// The numbers below `rank`, shuffled.
Axes random_order(Dice& dice, int rank);

/// Often all of `view`, sometimes a block of a block, sometimes permuted, and rarely empty.
View random_box(Dice& dice, const View& view);

/// Some or all of the elements of `view` in another shape. If it is dense, the new rows may start
/// anywhere and have any length.
View random_reshape(Dice& dice, const View& view);

/// A box of each, of one shape. If `may_reshape`, the first may be of a reshaped `a`.
std::pair<View, View> random_pair(Dice& dice, const View& a, const View& b, bool may_reshape);

}  // namespace ferry::model
