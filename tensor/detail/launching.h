// What all launches share: showing them to the trace and to profilers, and capturing them.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "ferry/tensor/detail/acquire.h"
#include "ferry/tensor/detail/graph/recorder.h"

namespace ferry::detail {

/// Whether the trace or a profiler wants a span for this launch. Captured work gets none.
inline bool is_observed(const Place& place) noexcept {
  return place.device.observed() && !capture_of(place.timeline);
}

/// Enqueues the kernel, or captures it. Its tensors are open on the place's stream.
inline void submit(const Place& place, IKernel& kernel, const LaunchConfig& config,
                   std::span<const KernelArgument> arguments) {
  if (capture_of(place.timeline)) [[unlikely]]
    return Recorder::current()->add_kernel(place, kernel, config, arguments);
  kernel.launch(place.timeline.backend(), config, arguments);
}

/// Starts `span`, which the caller ends once the work is enqueued. Call it only if `is_observed`.
void observe_launch(std::optional<Span>& span, const Place& place, const std::string& kernel,
                    std::span<const Operand> operands);

}  // namespace ferry::detail
