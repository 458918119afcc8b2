// Copying many small regions with one kernel, which reads or writes pinned host memory directly.
#pragma once

#include <span>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/backend.h"

namespace ferry::cuda::detail {

/// Whether a call for each region would be slower.
bool worth_scattering(std::span<const Region> regions) noexcept;

/// Where kernels reach this host memory, or zero if it is not pinned.
Address device_view(ContextState& context, const void* host);

/// False, having enqueued nothing, if the kernel cannot be had now. The context must be current.
bool scatter(ContextState& context, Address source, Address target, std::span<const Region> regions,
             CUstream_st* stream);

}  // namespace ferry::cuda::detail
