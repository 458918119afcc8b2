// What Ferry uses of cuBLAS, cuDNN, cuTENSOR, NPP and NVTX. library_abi_test.cc checks it against
// their headers.
#pragma once

#include <cstddef>

#include "ferry/backends/cuda/handles.h"

namespace ferry::cuda::detail {

inline constexpr int kStatusAllocFailed = 3;
inline constexpr int kStatusInvalidValue = 7;
inline constexpr int kStatusNotSupported = 15;
inline constexpr int kCudnnNotReady = 1000, kCudnnBadParameter = 2000, kCudnnNotSupported = 3000,
                     kCudnnAllocationFailed = 4004;
inline constexpr int kNppKernelFailed = -1000;

using StatusText = const char*(int);
template <class Handle>
using Create = int(Handle**);
template <class Handle>
using Destroy = int(Handle*);
using CublasSetStream = int(cublasContext*, CUstream_st*);
using CudnnSetStream = int(cudnnContext*, CUstream_st*);
using CudnnVersion = std::size_t();
using NvtxPush = int(const char*);
using NvtxPop = int();

struct NppContext {
  CUstream_st* stream;
  int ordinal;
  int multiprocessors;
  int threads_per_multiprocessor;
  int threads_per_block;
  std::size_t shared_per_block;
  int capability_major;
  int capability_minor;
  unsigned stream_flags = 0;
  int reserved = 0;
};

}  // namespace ferry::cuda::detail
