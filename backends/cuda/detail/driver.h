// The part of the CUDA driver API that Ferry uses, opened at first use.
//
// It is declared here so that Ferry builds without the toolkit. driver_abi_test.cc checks every
// declaration against the toolkit's headers.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/error.h"

struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUmod_st;

namespace ferry::cuda::detail {

using Result = int;
using Address = unsigned long long;

// Our name, the toolkit's name, the value.
#define FERRY_CUDA_CONSTANTS(X)                                                           \
  X(kSuccess, CUDA_SUCCESS, 0)                                                            \
  X(kInvalidValue, CUDA_ERROR_INVALID_VALUE, 1)                                           \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                            \
  X(kStubLibrary, CUDA_ERROR_STUB_LIBRARY, 34)                                            \
  X(kNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                                 \
  X(kInvalidContext, CUDA_ERROR_INVALID_CONTEXT, 201)                                     \
  X(kInvalidHandle, CUDA_ERROR_INVALID_HANDLE, 400)                                       \
  X(kNotFound, CUDA_ERROR_NOT_FOUND, 500)                                                 \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                                                 \
  X(kLaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                       \
  X(kContextDestroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                              \
  X(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                            \
  X(kMaxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                    \
  X(kMaxBlockDimX, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2)                                \
  X(kMaxGridDimX, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                  \
  X(kMaxSharedPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)               \
  X(kMultiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                       \
  X(kMaxThreadsPerMultiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39) \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                   \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                   \
  X(kMaxSharedOptIn, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)           \
  X(kHasVirtualMemory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)      \
  X(kFunctionMaxThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                      \
  X(kFunctionStaticShared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                        \
  X(kFunctionDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)           \
  X(kStreamNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                        \
  X(kEventDisableTiming, CU_EVENT_DISABLE_TIMING, 2)                                      \
  X(kHostAllocPortable, CU_MEMHOSTALLOC_PORTABLE, 1)                                      \
  X(kHostAllocMapped, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                       \
  X(kRegisterPortable, CU_MEMHOSTREGISTER_PORTABLE, 1)                                    \
  X(kRegisterMapped, CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                     \
  X(kWaitAtLeast, CU_STREAM_WAIT_VALUE_GEQ, 0)                                            \
  X(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                   \
  X(kCaptureActive, CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                   \
  X(kSetDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)                              \
  X(kKernelNode, CU_GRAPH_NODE_TYPE_KERNEL, 0)                                            \
  X(kAllocationNode, CU_GRAPH_NODE_TYPE_MEM_ALLOC, 10)                                    \
  X(kMayStartEarly, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)             \
  X(kPinnedAllocation, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                  \
  X(kLocationDevice, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                      \
  X(kReadAndWrite, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                 \
  X(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                              \
  X(kPointerOnDevice, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                             \
  X(kPointerOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                              \
  X(kPointerRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                        \
  X(kPointerRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                               \
  X(kMemoryHost, CU_MEMORYTYPE_HOST, 1)                                                   \
  X(kMemoryDevice, CU_MEMORYTYPE_DEVICE, 2)                                               \
  X(kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                             \
  X(kJitErrorLogSize, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

#define FERRY_DECLARE(name, toolkit_name, value) inline constexpr int name = value;
FERRY_CUDA_CONSTANTS(FERRY_DECLARE)
#undef FERRY_DECLARE

/// The errors after which a context can only be destroyed.
inline constexpr std::array kFaults{214, 226, 700, 702, 710, 714, 715,
                                    716, 717, 718, 719, 721, 810, 911};

/// The major compute capability of the oldest cards that Ferry serves.
inline constexpr int kOldestCapability = 6;

// Values of a stream's handle.
inline constexpr Address kLegacyStream = 1;
inline constexpr Address kPerThreadStream = 2;

/// One side of a pitched copy. The driver's descriptor is two of these and the size.
struct PitchedSide {
  std::size_t x = 0;
  std::size_t y = 0;
  int memory_type = 0;
  const void* host = nullptr;
  Address device = 0;
  void* array = nullptr;
  std::size_t pitch = 0;
};

struct PitchedCopy {
  PitchedSide source;
  PitchedSide target;
  std::size_t width = 0;
  std::size_t height = 0;
};

/// One side of a 3-D copy. Its planes are `height` rows of `pitch` bytes apart.
struct VolumeSide {
  std::size_t x = 0;
  std::size_t y = 0;
  std::size_t z = 0;
  std::size_t level = 0;
  int memory_type = 0;
  const void* host = nullptr;
  Address device = 0;
  void* array = nullptr;
  /// Only for `cuMemcpy3DPeerAsync`. `cuMemcpy3DAsync` needs null here.
  CUctx_st* context = nullptr;
  std::size_t pitch = 0;
  std::size_t height = 0;
};

struct VolumeCopy {
  VolumeSide source;
  VolumeSide target;
  std::size_t width = 0;
  std::size_t height = 0;
  std::size_t depth = 0;
};

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<int, 16> value = {};
};

struct LaunchWithAttributes {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  CUstream_st* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct MemoryLocation {
  int type = 0;
  int id = 0;
};

struct MemoryProperties {
  int type = 0;
  int handle_types = 0;
  MemoryLocation location;
  void* for_windows = nullptr;
  std::uint64_t flags = 0;
};

struct MemoryAccess {
  MemoryLocation location;
  int flags = 0;
};

// The name, the version whose signature this is, the parameters. Enumerations are `int`.
// Functions newer than the oldest supported driver may be null.
#define FERRY_CUDA_FUNCTIONS(X)                                                                   \
  X(cuCtxDestroy, 4000, CUctx_st*)                                                                \
  X(cuCtxEnablePeerAccess, 4000, CUctx_st*, unsigned)                                             \
  X(cuCtxGetCurrent, 4000, CUctx_st**)                                                            \
  X(cuCtxGetDevice, 2000, int*)                                                                   \
  X(cuCtxGetId, 12000, CUctx_st*, unsigned long long*)                                            \
  X(cuCtxPopCurrent, 4000, CUctx_st**)                                                            \
  X(cuCtxPushCurrent, 4000, CUctx_st*)                                                            \
  X(cuCtxRecordEvent, 12050, CUctx_st*, CUevent_st*)                                              \
  X(cuCtxSynchronize, 2000, void)                                                                 \
  X(cuDeviceCanAccessPeer, 4000, int*, int, int)                                                  \
  X(cuDeviceGetAttribute, 2000, int*, int, int)                                                   \
  X(cuDeviceGetCount, 2000, int*)                                                                 \
  X(cuDeviceGetName, 2000, char*, int, int)                                                       \
  X(cuDevicePrimaryCtxGetState, 7000, int, unsigned*, int*)                                       \
  X(cuDevicePrimaryCtxRetain, 7000, CUctx_st**, int)                                              \
  X(cuDeviceTotalMem, 3020, std::size_t*, int)                                                    \
  X(cuEventCreate, 2000, CUevent_st**, unsigned)                                                  \
  X(cuEventDestroy, 4000, CUevent_st*)                                                            \
  X(cuEventElapsedTime, 2000, float*, CUevent_st*, CUevent_st*)                                   \
  X(cuEventQuery, 2000, CUevent_st*)                                                              \
  X(cuEventRecord, 2000, CUevent_st*, CUstream_st*)                                               \
  X(cuEventSynchronize, 2000, CUevent_st*)                                                        \
  X(cuFuncGetAttribute, 2020, int*, int, CUfunc_st*)                                              \
  X(cuFuncGetName, 12030, const char**, CUfunc_st*)                                               \
  X(cuFuncGetParamInfo, 12040, CUfunc_st*, std::size_t, std::size_t*, std::size_t*)               \
  X(cuFuncSetAttribute, 9000, CUfunc_st*, int, int)                                               \
  X(cuGetErrorName, 6000, Result, const char**)                                                   \
  X(cuGetErrorString, 6000, Result, const char**)                                                 \
  X(cuGraphAddChildGraphNode, 10000, CUgraphNode_st**, CUgraph_st*, CUgraphNode_st* const*,       \
    std::size_t, CUgraph_st*)                                                                     \
  X(cuGraphDestroy, 10000, CUgraph_st*)                                                           \
  X(cuGraphExecDestroy, 10000, CUgraphExec_st*)                                                   \
  X(cuGraphGetNodes, 10000, CUgraph_st*, CUgraphNode_st**, std::size_t*)                          \
  X(cuGraphInstantiateWithFlags, 11040, CUgraphExec_st**, CUgraph_st*, unsigned long long)        \
  X(cuGraphLaunch, 10000, CUgraphExec_st*, CUstream_st*)                                          \
  X(cuGraphNodeGetType, 10000, CUgraphNode_st*, int*)                                             \
  X(cuInit, 2000, unsigned)                                                                       \
  X(cuLaunchKernel, 4000, CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream_st*, void**, void**)                                                       \
  X(cuLaunchKernelEx, 11060, const LaunchWithAttributes*, CUfunc_st*, void**, void**)             \
  X(cuMemAddressFree, 10020, Address, std::size_t)                                                \
  X(cuMemAddressReserve, 10020, Address*, std::size_t, std::size_t, Address, unsigned long long)  \
  X(cuMemAlloc, 3020, Address*, std::size_t)                                                      \
  X(cuMemCreate, 10020, unsigned long long*, std::size_t, const MemoryProperties*,                \
    unsigned long long)                                                                           \
  X(cuMemFree, 3020, Address)                                                                     \
  X(cuMemFreeHost, 2000, void*)                                                                   \
  X(cuMemGetAllocationGranularity, 10020, std::size_t*, const MemoryProperties*, int)             \
  X(cuMemGetInfo, 3020, std::size_t*, std::size_t*)                                               \
  X(cuMemHostAlloc, 2020, void**, std::size_t, unsigned)                                          \
  X(cuMemHostGetDevicePointer, 3020, Address*, void*, unsigned)                                   \
  X(cuMemHostRegister, 6050, void*, std::size_t, unsigned)                                        \
  X(cuMemHostUnregister, 4000, void*)                                                             \
  X(cuMemMap, 10020, Address, std::size_t, std::size_t, unsigned long long, unsigned long long)   \
  X(cuMemRelease, 10020, unsigned long long)                                                      \
  X(cuMemSetAccess, 10020, Address, std::size_t, const MemoryAccess*, std::size_t)                \
  X(cuMemUnmap, 10020, Address, std::size_t)                                                      \
  X(cuMemcpy2DAsync, 3020, const PitchedCopy*, CUstream_st*)                                      \
  X(cuMemcpy3DAsync, 3020, const VolumeCopy*, CUstream_st*)                                       \
  X(cuMemcpy3DPeerAsync, 4000, const VolumeCopy*, CUstream_st*)                                   \
  X(cuMemcpyDtoDAsync, 3020, Address, Address, std::size_t, CUstream_st*)                         \
  X(cuMemcpyDtoHAsync, 3020, void*, Address, std::size_t, CUstream_st*)                           \
  X(cuMemcpyHtoDAsync, 3020, Address, const void*, std::size_t, CUstream_st*)                     \
  X(cuMemcpyPeerAsync, 4000, Address, CUctx_st*, Address, CUctx_st*, std::size_t, CUstream_st*)   \
  X(cuModuleEnumerateFunctions, 12040, CUfunc_st**, unsigned, CUmod_st*)                          \
  X(cuModuleGetFunction, 2000, CUfunc_st**, CUmod_st*, const char*)                               \
  X(cuModuleGetFunctionCount, 12040, unsigned*, CUmod_st*)                                        \
  X(cuModuleLoadDataEx, 2010, CUmod_st**, const void*, unsigned, int*, void**)                    \
  X(cuModuleUnload, 2000, CUmod_st*)                                                              \
  X(cuPointerGetAttributes, 7000, unsigned, int*, void**, Address)                                \
  X(cuStreamBeginCapture, 10010, CUstream_st*, int)                                               \
  X(cuStreamCreateWithPriority, 5050, CUstream_st**, unsigned, int)                               \
  X(cuStreamDestroy, 4000, CUstream_st*)                                                          \
  X(cuStreamEndCapture, 10000, CUstream_st*, CUgraph_st**)                                        \
  X(cuStreamGetCaptureInfo, 11030, CUstream_st*, int*, std::uint64_t*, CUgraph_st**,              \
    CUgraphNode_st* const**, std::size_t*)                                                        \
  X(cuStreamGetCtx, 9020, CUstream_st*, CUctx_st**)                                               \
  X(cuStreamGetFlags, 5050, CUstream_st*, unsigned*)                                              \
  X(cuStreamIsCapturing, 10000, CUstream_st*, int*)                                               \
  X(cuStreamQuery, 2000, CUstream_st*)                                                            \
  X(cuStreamSynchronize, 2000, CUstream_st*)                                                      \
  X(cuStreamUpdateCaptureDependencies, 11030, CUstream_st*, CUgraphNode_st**, std::size_t,        \
    unsigned)                                                                                     \
  X(cuStreamWaitEvent, 3020, CUstream_st*, CUevent_st*, unsigned)                                 \
  X(cuStreamWaitValue32, 11070, CUstream_st*, Address, std::uint32_t, unsigned)                   \
  X(cuThreadExchangeStreamCaptureMode, 10010, int*)

// The two that are found by their exported names, before the others can be.
using GetVersion = Result(int*);
using GetProcAddress = Result(const char*, void**, int, std::uint64_t, int*);

struct Driver {
  int version = 0;
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define FERRY_DECLARE(name, since, ...) Result (*name)(__VA_ARGS__) = nullptr;
  FERRY_CUDA_FUNCTIONS(FERRY_DECLARE)
#undef FERRY_DECLARE
};

const Driver& load_driver();
/// Null until the driver is loaded, and in a forked child.
extern std::atomic<const Driver*> usable_driver;
extern std::atomic<bool> in_forked_child;

/// Loads and initialises the driver once. Throws `kNoDevice`, with the same reason each time.
inline const Driver& driver() {
  const Driver* usable = usable_driver.load(std::memory_order_acquire);
  return usable ? *usable : load_driver();
}

/// Whether this is a forked child of a process that had opened the driver, which it must not use.
inline bool forked() noexcept { return in_forked_child.load(std::memory_order_relaxed); }

int device_count();
int attribute(int ordinal, int which);

/// Such as "13.0".
std::string version_text(int version);

/// `kOutOfMemory` or `kDevice`, naming the call and the driver's error.
Error error_from(Result result, const char* call);

inline void check(Result result, const char* call) {
  if (result != kSuccess) throw error_from(result, call);
}

inline Address address_of(const void* pointer) noexcept {
  return reinterpret_cast<Address>(pointer);
}

}  // namespace ferry::cuda::detail
