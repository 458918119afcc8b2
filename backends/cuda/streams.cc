#include "ferry/backends/cuda/streams.h"

#include "ferry/backends/cuda/detail/cuda_stream.h"

namespace ferry::cuda {

CUstream_st* native(const Stream& stream) { return detail::CudaStream::of(stream).expose(); }

}  // namespace ferry::cuda
