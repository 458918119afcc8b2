// Data for rows to move and compute on.
#pragma once

#include <span>

#include "ferry/ferry.h"

namespace compare {

/// Fills with values between 1 and 2, at the speed of a copy: they repeat after about a megabyte.
void fill_randomly(std::span<float> values);

/// A tensor that `fill_randomly` has filled. It is current on the host, in memory that has never
/// been transferred or pinned.
ferry::SharedTensor<float> random_tensor(const ferry::Shape& shape);

}  // namespace compare
