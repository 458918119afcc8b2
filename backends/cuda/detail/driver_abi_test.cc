// Checks Ferry's own declarations of the driver API against the toolkit's.
#include <gtest/gtest.h>

#include "ferry/backends/cuda/detail/driver.h"

#ifdef FERRY_HAVE_CUDA_TOOLKIT
#include <cuda.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12050
#include <cudaTypedefs.h>

#include "tests/support/abi.h"

template <>
struct ferry::testing::Plain<CUDA_MEMCPY2D> {
  using type = cuda::detail::PitchedCopy;
};
template <>
struct ferry::testing::Plain<CUDA_MEMCPY3D> {
  using type = cuda::detail::VolumeCopy;
};
template <>
struct ferry::testing::Plain<CUDA_MEMCPY3D_PEER> {
  using type = cuda::detail::VolumeCopy;
};
template <>
struct ferry::testing::Plain<CUlaunchConfig> {
  using type = cuda::detail::LaunchWithAttributes;
};
template <>
struct ferry::testing::Plain<CUmemAllocationProp> {
  using type = cuda::detail::MemoryProperties;
};
template <>
struct ferry::testing::Plain<CUmemAccessDesc> {
  using type = cuda::detail::MemoryAccess;
};

namespace ferry::cuda::detail {
namespace {

TEST(DriverAbi, ConstantsMatch){
#define FERRY_CHECK(name, toolkit_name, value) \
  EXPECT_EQ(name, static_cast<int>(toolkit_name)) << #name;
    FERRY_CUDA_CONSTANTS(FERRY_CHECK)
#undef FERRY_CHECK
}

TEST(DriverAbi, SignaturesMatch){
#define FERRY_CHECK(name, since, ...) \
  EXPECT_TRUE((testing::kSameAbi<PFN_##name##_v##since, Result (*)(__VA_ARGS__)>)) << #name;
    FERRY_CUDA_FUNCTIONS(FERRY_CHECK)
#undef FERRY_CHECK
}

TEST(DriverAbi, WhatIsOutsideTheTablesMatches) {
  EXPECT_TRUE((testing::kSameAbi<decltype(cuDriverGetVersion), GetVersion>));
  EXPECT_TRUE((testing::kSameAbi<decltype(cuGetProcAddress_v2), GetProcAddress>));
  EXPECT_EQ(kLegacyStream, address_of(CU_STREAM_LEGACY));
  EXPECT_EQ(kPerThreadStream, address_of(CU_STREAM_PER_THREAD));
  EXPECT_EQ(kMaxBlockDimX + 2, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z);
  EXPECT_EQ(kMaxGridDimX + 2, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
#if CUDA_VERSION >= 12080
  EXPECT_EQ(kFaults,
            (decltype(kFaults){CUDA_ERROR_ECC_UNCORRECTABLE, CUDA_ERROR_CONTAINED,
                               CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_TIMEOUT,
                               CUDA_ERROR_ASSERT, CUDA_ERROR_HARDWARE_STACK_ERROR,
                               CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_MISALIGNED_ADDRESS,
                               CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_INVALID_PC,
                               CUDA_ERROR_LAUNCH_FAILED, CUDA_ERROR_TENSOR_MEMORY_LEAK,
                               CUDA_ERROR_MPS_CLIENT_TERMINATED, CUDA_ERROR_EXTERNAL_DEVICE}));
#endif
}

TEST(DriverAbi, PitchedCopyMatches) {
  EXPECT_EQ(sizeof(PitchedCopy), sizeof(CUDA_MEMCPY2D));
  EXPECT_EQ(offsetof(PitchedCopy, source.memory_type), offsetof(CUDA_MEMCPY2D, srcMemoryType));
  EXPECT_EQ(offsetof(PitchedCopy, source.host), offsetof(CUDA_MEMCPY2D, srcHost));
  EXPECT_EQ(offsetof(PitchedCopy, source.device), offsetof(CUDA_MEMCPY2D, srcDevice));
  EXPECT_EQ(offsetof(PitchedCopy, target.pitch), offsetof(CUDA_MEMCPY2D, dstPitch));
  EXPECT_EQ(offsetof(PitchedCopy, height), offsetof(CUDA_MEMCPY2D, Height));
}

TEST(DriverAbi, LaunchAttributesMatch) {
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(LaunchWithAttributes), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchWithAttributes, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchWithAttributes, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchWithAttributes, attribute_count), offsetof(CUlaunchConfig, numAttrs));
}

TEST(DriverAbi, VirtualMemoryMatches) {
  EXPECT_EQ(sizeof(MemoryProperties), sizeof(CUmemAllocationProp));
  EXPECT_EQ(offsetof(MemoryProperties, location), offsetof(CUmemAllocationProp, location));
  EXPECT_EQ(offsetof(MemoryProperties, flags), offsetof(CUmemAllocationProp, allocFlags));
  EXPECT_EQ(sizeof(MemoryAccess), sizeof(CUmemAccessDesc));
  EXPECT_EQ(offsetof(MemoryAccess, flags), offsetof(CUmemAccessDesc, flags));
}

template <class Theirs>
void expect_layout_of_volume_copy() {
  EXPECT_EQ(sizeof(VolumeCopy), sizeof(Theirs));
  EXPECT_EQ(offsetof(VolumeCopy, source.memory_type), offsetof(Theirs, srcMemoryType));
  EXPECT_EQ(offsetof(VolumeCopy, source.host), offsetof(Theirs, srcHost));
  EXPECT_EQ(offsetof(VolumeCopy, source.device), offsetof(Theirs, srcDevice));
  EXPECT_EQ(offsetof(VolumeCopy, target.pitch), offsetof(Theirs, dstPitch));
  EXPECT_EQ(offsetof(VolumeCopy, target.height), offsetof(Theirs, dstHeight));
  EXPECT_EQ(offsetof(VolumeCopy, width), offsetof(Theirs, WidthInBytes));
  EXPECT_EQ(offsetof(VolumeCopy, height), offsetof(Theirs, Height));
  EXPECT_EQ(offsetof(VolumeCopy, depth), offsetof(Theirs, Depth));
}

TEST(DriverAbi, VolumeCopyMatches) {
  expect_layout_of_volume_copy<CUDA_MEMCPY3D>();
  expect_layout_of_volume_copy<CUDA_MEMCPY3D_PEER>();
  EXPECT_EQ(offsetof(VolumeCopy, target.context), offsetof(CUDA_MEMCPY3D_PEER, dstContext));
}

}  // namespace
}  // namespace ferry::cuda::detail
#else
TEST(DriverAbi, SignaturesMatch) { GTEST_SKIP() << "needs the headers of CUDA 12.5 or later"; }
#endif
