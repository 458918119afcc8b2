// Checks Ferry's own declarations of NVIDIA's libraries against their headers.
#include "ferry/backends/cuda/detail/library_abi.h"

#include <gtest/gtest.h>

#include "ferry/backends/cuda/detail/nvrtc_abi.h"
#include "tests/support/abi.h"

#ifdef FERRY_HAVE_CUDA_TOOLKIT
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif
#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif
#if __has_include(<cutensor.h>)
#include <cutensor.h>
#endif
#if __has_include(<npp.h>)
#include <npp.h>
#endif
#if __has_include(<nvrtc.h>)
#include <nvrtc.h>
#define FERRY_HAVE_NVRTC
#endif
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif
#endif

namespace ferry::testing {
namespace {

using namespace cuda::detail;

TEST(NvrtcAbi, MatchesTheHeader) {
#ifdef FERRY_HAVE_NVRTC
#define FERRY_CHECK(name, Result, ...) \
  EXPECT_TRUE((kSameAbi<decltype(name), Result(__VA_ARGS__)>)) << #name;
  FERRY_NVRTC_FUNCTIONS(FERRY_CHECK)
#undef FERRY_CHECK
  EXPECT_EQ(0, NVRTC_SUCCESS);
  EXPECT_EQ(kNvrtcBuiltinsFailed, NVRTC_ERROR_BUILTIN_OPERATION_FAILURE);
#else
  GTEST_SKIP() << "needs NVRTC's header";
#endif
}

TEST(NvtxAbi, MatchesTheHeader) {
#ifdef NVTX_VERSION
  EXPECT_TRUE((kSameAbi<decltype(nvtxRangePushA), NvtxPush>));
  EXPECT_TRUE((kSameAbi<decltype(nvtxRangePop), NvtxPop>));
#else
  GTEST_SKIP() << "needs NVTX's header";
#endif
}

TEST(CudnnAbi, MatchesTheHeader) {
#ifdef CUDNN_MAJOR
  EXPECT_TRUE((kSameAbi<decltype(cudnnCreate), Create<cudnnContext>>));
  EXPECT_TRUE((kSameAbi<decltype(cudnnDestroy), Destroy<cudnnContext>>));
  EXPECT_TRUE((kSameAbi<decltype(cudnnSetStream), CudnnSetStream>));
  EXPECT_TRUE((kSameAbi<decltype(cudnnGetErrorString), StatusText>));
  EXPECT_TRUE((kSameAbi<decltype(cudnnGetCudartVersion), CudnnVersion>));
  EXPECT_EQ(kCudnnNotReady, CUDNN_STATUS_CATEGORY(CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED));
  EXPECT_EQ(kCudnnBadParameter, CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(kCudnnNotSupported, CUDNN_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(kCudnnAllocationFailed, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
#else
  GTEST_SKIP() << "needs cuDNN's header";
#endif
}

TEST(CublasAbi, MatchesTheHeader) {
#ifdef CUBLAS_VER_MAJOR
  EXPECT_TRUE((kSameAbi<decltype(cublasCreate_v2), Create<cublasContext>>));
  EXPECT_TRUE((kSameAbi<decltype(cublasDestroy_v2), Destroy<cublasContext>>));
  EXPECT_TRUE((kSameAbi<decltype(cublasSetStream_v2), CublasSetStream>));
  EXPECT_TRUE((kSameAbi<decltype(cublasGetStatusName), StatusText>));
  EXPECT_EQ(0, CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(kStatusAllocFailed, CUBLAS_STATUS_ALLOC_FAILED);
  EXPECT_EQ(kStatusInvalidValue, CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(kStatusNotSupported, CUBLAS_STATUS_NOT_SUPPORTED);
#else
  GTEST_SKIP() << "needs cuBLAS's header";
#endif
}

TEST(CutensorAbi, MatchesTheHeader) {
#ifdef CUTENSOR_MAJOR
  EXPECT_TRUE((kSameAbi<decltype(cutensorCreate), Create<cutensorHandle>>));
  EXPECT_TRUE((kSameAbi<decltype(cutensorDestroy), Destroy<cutensorHandle>>));
  EXPECT_TRUE((kSameAbi<decltype(cutensorGetErrorString), StatusText>));
  EXPECT_EQ(0, CUTENSOR_STATUS_SUCCESS);
  EXPECT_EQ(kStatusAllocFailed, CUTENSOR_STATUS_ALLOC_FAILED);
  EXPECT_EQ(kStatusInvalidValue, CUTENSOR_STATUS_INVALID_VALUE);
  EXPECT_EQ(kStatusNotSupported, CUTENSOR_STATUS_NOT_SUPPORTED);
#else
  GTEST_SKIP() << "needs cuTENSOR's header";
#endif
}

TEST(NppContextAbi, MatchesTheHeader) {
#ifdef NPP_VER_MAJOR
  EXPECT_EQ(sizeof(NppContext), sizeof(NppStreamContext));
  FERRY_EXPECT_SAME_FIELD(NppContext, stream, NppStreamContext, hStream);
  FERRY_EXPECT_SAME_FIELD(NppContext, ordinal, NppStreamContext, nCudaDeviceId);
  FERRY_EXPECT_SAME_FIELD(NppContext, multiprocessors, NppStreamContext, nMultiProcessorCount);
  FERRY_EXPECT_SAME_FIELD(NppContext, threads_per_multiprocessor, NppStreamContext,
                          nMaxThreadsPerMultiProcessor);
  FERRY_EXPECT_SAME_FIELD(NppContext, threads_per_block, NppStreamContext, nMaxThreadsPerBlock);
  FERRY_EXPECT_SAME_FIELD(NppContext, shared_per_block, NppStreamContext, nSharedMemPerBlock);
  FERRY_EXPECT_SAME_FIELD(NppContext, capability_major, NppStreamContext,
                          nCudaDevAttrComputeCapabilityMajor);
  FERRY_EXPECT_SAME_FIELD(NppContext, capability_minor, NppStreamContext,
                          nCudaDevAttrComputeCapabilityMinor);
  FERRY_EXPECT_SAME_FIELD(NppContext, stream_flags, NppStreamContext, nStreamFlags);
  EXPECT_EQ(kNppKernelFailed, NPP_CUDA_KERNEL_EXECUTION_ERROR);
#else
  GTEST_SKIP() << "needs NPP's headers";
#endif
}

}  // namespace
}  // namespace ferry::testing
