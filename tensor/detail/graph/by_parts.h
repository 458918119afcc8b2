// Launching a graph that cannot be one access to all of its memory at once.
#pragma once

#include "ferry/tensor/detail/graph/plan.h"

namespace ferry::detail {

/// Claims all the bytes that the graph uses, so that other threads still see one access, and then
/// enqueues the plan's stages. If the device has less room than the plan assumed, this enqueues the
/// work in smaller parts and returns the room that it found, for the next plan.
std::optional<std::size_t> launch_by_parts(const Recording& recording, const GraphPlan& plan,
                                           const Where& where, const Place& place);

}  // namespace ferry::detail
