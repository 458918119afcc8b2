// Running a job a piece at a time, for a device that cannot hold its operands at once.
#pragma once

#include "ferry/ops/detail/plan.h"

namespace ferry::ops::detail {

/// Whether it is worth trying to bring all of the job's tensors to `device`.
bool may_fit(const Device& device, const Job& job, const Listing& listing);

/// Whether one row is small enough to be in a piece, so that a job need not cut its rows.
bool row_may_fit(const Device& device, const Job& job, const Listing& listing);

/// No input overlaps an output, unless it is the very same elements. Blocks and throws as `acquire`
/// does. A failure between two pieces leaves the outputs partly updated.
void evaluate_in_pieces(const Stream& stream, const Job& job, const Listing& listing);

}  // namespace ferry::ops::detail
