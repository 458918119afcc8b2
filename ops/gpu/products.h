// What CUDA's and OpenCL's matrix products share.
#pragma once

#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {

/// For any mix of floating-point types that `gemm` allows. Returns false, having changed nothing,
/// if the device lacks the doubles that it needs.
bool multiply_with_own_kernel(const Stream& stream, const StridedGemm& op);

}  // namespace ferry::ops::gpu
