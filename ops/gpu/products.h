// What CUDA's and OpenCL's matrix products share.
#pragma once

#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {

/// For any mix of floating-point types that `gemm` allows. Returns false, having changed nothing,
/// if the device lacks the doubles that it needs.
bool multiply_with_own_kernel(const Stream& stream, const StridedGemm& op);

/// On CUDA. Returns false, having changed nothing, if cuBLASLt has no kernel for all of it.
bool multiply_with_epilogue(const Stream& stream, const Linear& layer);

}  // namespace ferry::ops::gpu
