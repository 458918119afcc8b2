// NVIDIA's optional libraries, each opened at its first use and kept.
//
// Each function throws `kUnsupported`, with the same reason each time, if its library is absent.
#pragma once

#include "ferry/backends/cuda/detail/toolkit.h"

namespace ferry::cuda::detail {

struct NppLibraries {
  ToolkitLibrary geometry;
  ToolkitLibrary data_exchange;
};

const ToolkitLibrary& cublas_library();
const ToolkitLibrary& cudnn_library();
const ToolkitLibrary& cutensor_library();
const NppLibraries& npp_libraries();
const ToolkitLibrary& nvtx_library();

}  // namespace ferry::cuda::detail
