// What `CUcontext` and `CUstream` (the same as `cudaStream_t`) point to, without CUDA's headers.
#pragma once

struct CUctx_st;
struct CUstream_st;
