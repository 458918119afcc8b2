// Copying boxes, each by the driver or by one of Ferry's kernels, whichever is faster.
#pragma once

#include <span>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

/// The memory that a copy reads, or the memory that it writes.
struct CopySide {
  /// `kMemoryHost` or `kMemoryDevice`.
  int memory_type;
  Address address;
  std::size_t size;
  /// For host memory, the context that makes the copy.
  CUctx_st* context;
};

/// Checks the bounds, then enqueues on `stream`, which belongs to `context`. It may block if host
/// memory is not pinned.
void copy_boxes(ContextState& context, const CopySide& source, const CopySide& target,
                std::span<const PitchedRegion> boxes, CUstream_st* stream);

}  // namespace ferry::cuda::detail
