// A launch as a command, whose tensors may be elsewhere when it is enqueued.
#pragma once

#include "ferry/tensor/detail/graph/captured_lease.h"
#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

/// Each tensor argument must be empty, or have the `memory` of one of the `open` leases.
Command kernel_command(IKernel& kernel, const LaunchConfig& config,
                       std::span<const KernelArgument> arguments,
                       std::span<const std::shared_ptr<CapturedLease>> open);

}  // namespace ferry::detail
