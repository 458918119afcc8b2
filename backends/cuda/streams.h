// Ferry's streams as CUDA's.
#pragma once

#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/stream.h"

namespace ferry::cuda {

/// The `CUstream` or `cudaStream_t`, valid while a handle to the stream lives.
/// Throws `kInvalidArgument` if the stream is another backend's.
FERRY_API CUstream_st* native(const Stream& stream);

}  // namespace ferry::cuda
