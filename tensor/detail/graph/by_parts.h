// Launching a graph that cannot be one access to all of its memory at once.
#pragma once

#include "ferry/tensor/detail/graph/plan.h"

namespace ferry::detail {

/// Claims all that the graph uses, so that other threads still see one access, and then enqueues
/// the plan's stages. If the device turns out to have less room than the plan counts on, the work
/// is enqueued in smaller parts, and this returns the room that there was.
std::optional<std::size_t> launch_by_parts(const Recording& recording, const GraphPlan& plan,
                                           const Where& where, const Place& place);

}  // namespace ferry::detail
