// Ferry's work as ranges in NVIDIA's profilers.
#pragma once

#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

/// Null unless the process runs under a profiler, and the toolkit's NVTX library is there.
IProfiler* nvtx();

}  // namespace ferry::cuda::detail
