// Which steps of a graph must wait for which, so that the rest can run side by side.
#pragma once

#include <span>

#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

/// For each step, the earlier steps that it must follow. Dependencies that others imply are left
/// out, so that a chain stays a chain, which a driver launches fastest. At most eight steps run at
/// once.
std::vector<std::vector<std::size_t>> order_steps(std::span<const Step> steps);

}  // namespace ferry::detail
