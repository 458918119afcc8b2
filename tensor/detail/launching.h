// Showing a launch to the trace, the report and profilers.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "ferry/tensor/detail/acquire.h"

namespace ferry::detail {

/// Starts `span`, which should end when the work has been enqueued. Only for a device that is
/// `observed`.
void observe_launch(std::optional<Span>& span, const Place& place, const std::string& kernel,
                    std::span<const Operand> operands);

}  // namespace ferry::detail
