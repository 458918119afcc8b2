// The part of OpenCL 1.2 that Ferry uses, opened at first use.
//
// It is declared here so that Ferry builds without OpenCL's headers. loader_test.cc checks it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "ferry/backends/opencl/opencl.h"
#include "ferry/framework/error.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
struct _cl_event;
struct _cl_kernel;
struct _cl_program;
// NOLINTEND(bugprone-reserved-identifier)

namespace ferry::opencl::detail {

// Our name, OpenCL's name, the value.
#define FERRY_CL_CONSTANTS(X)                                           \
  X(kDeviceNotFound, CL_DEVICE_NOT_FOUND, -1)                           \
  X(kAllocationFailed, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)            \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                           \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)                        \
  X(kCopyOverlap, CL_MEM_COPY_OVERLAP, -8)                              \
  X(kBuildFailed, CL_BUILD_PROGRAM_FAILURE, -11)                        \
  X(kEarlierFailure, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
  X(kInvalidValue, CL_INVALID_VALUE, -30)                               \
  X(kInvalidQueue, CL_INVALID_COMMAND_QUEUE, -36)                       \
  X(kInvalidMemory, CL_INVALID_MEM_OBJECT, -38)                         \
  X(kInvalidOptions, CL_INVALID_BUILD_OPTIONS, -43)                     \
  X(kInvalidKernelName, CL_INVALID_KERNEL_NAME, -46)                    \
  X(kInvalidArgumentValue, CL_INVALID_ARG_VALUE, -50)                   \
  X(kInvalidArgumentSize, CL_INVALID_ARG_SIZE, -51)                     \
  X(kInvalidGroupSize, CL_INVALID_WORK_GROUP_SIZE, -54)                 \
  X(kInvalidItemSize, CL_INVALID_WORK_ITEM_SIZE, -55)                   \
  X(kInvalidGlobalSize, CL_INVALID_GLOBAL_WORK_SIZE, -63)               \
  X(kNoPlatform, CL_PLATFORM_NOT_FOUND_KHR, -1001)                      \
  X(kTypeCpu, CL_DEVICE_TYPE_CPU, 2)                                    \
  X(kTypeGpu, CL_DEVICE_TYPE_GPU, 4)                                    \
  X(kTypeAll, CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)                           \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                                \
  X(kVendor, CL_DEVICE_VENDOR_ID, 0x1001)                               \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)                 \
  X(kLargestAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)           \
  X(kMemorySize, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)                     \
  X(kLocalMemorySize, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)                 \
  X(kClockResolution, CL_DEVICE_PROFILING_TIMER_RESOLUTION, 0x1025)     \
  X(kDeviceName, CL_DEVICE_NAME, 0x102B)                                \
  X(kDeviceVersion, CL_DEVICE_VERSION, 0x102F)                          \
  X(kExtensions, CL_DEVICE_EXTENSIONS, 0x1030)                          \
  X(kUnifiedMemory, CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035)              \
  X(kContextPlatform, CL_CONTEXT_PLATFORM, 0x1084)                      \
  X(kProfiling, CL_QUEUE_PROFILING_ENABLE, 2)                           \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                                   \
  X(kUseHostPointer, CL_MEM_USE_HOST_PTR, 8)                            \
  X(kMapWithoutCopy, CL_MAP_WRITE_INVALIDATE_REGION, 4)                 \
  X(kContentUndefined, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 2)      \
  X(kKernelNames, CL_PROGRAM_KERNEL_NAMES, 0x1168)                      \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)                            \
  X(kArgumentCount, CL_KERNEL_NUM_ARGS, 0x1191)                         \
  X(kArgumentSpace, CL_KERNEL_ARG_ADDRESS_QUALIFIER, 0x1196)            \
  X(kArgumentType, CL_KERNEL_ARG_TYPE_NAME, 0x1198)                     \
  X(kSpaceGlobal, CL_KERNEL_ARG_ADDRESS_GLOBAL, 0x119B)                 \
  X(kSpaceLocal, CL_KERNEL_ARG_ADDRESS_LOCAL, 0x119C)                   \
  X(kSpaceConstant, CL_KERNEL_ARG_ADDRESS_CONSTANT, 0x119D)             \
  X(kLargestGroup, CL_KERNEL_WORK_GROUP_SIZE, 0x11B0)                   \
  X(kEventStatus, CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)            \
  X(kComplete, CL_COMPLETE, 0)                                          \
  X(kCommandEnd, CL_PROFILING_COMMAND_END, 0x1283)

#define FERRY_DECLARE(name, opencl_name, value) inline constexpr auto name = value;
FERRY_CL_CONSTANTS(FERRY_DECLARE)
#undef FERRY_DECLARE

// The parameters that end each query, and each command.
#define FERRY_CL_ANSWER unsigned, std::size_t, void*, std::size_t*
#define FERRY_CL_EVENTS unsigned, _cl_event* const*, _cl_event**
// Two origins and a size, then the row pitch and slice pitch of each side.
#define FERRY_CL_RECTANGLE                                                              \
  const std::size_t*, const std::size_t*, const std::size_t*, std::size_t, std::size_t, \
      std::size_t, std::size_t

#define FERRY_CL_FUNCTIONS(X)                                                                      \
  X(clBuildProgram, int(_cl_program*, unsigned, _cl_device_id* const*, const char*,                \
                        void (*)(_cl_program*, void*), void*))                                     \
  X(clCreateBuffer, _cl_mem*(_cl_context*, std::uint64_t, std::size_t, void*, int*))               \
  X(clCreateCommandQueue, _cl_command_queue*(_cl_context*, _cl_device_id*, std::uint64_t, int*))   \
  X(clCreateContext,                                                                               \
    _cl_context*(const std::intptr_t*, unsigned, _cl_device_id* const*,                            \
                 void (*)(const char*, const void*, std::size_t, void*), void*, int*))             \
  X(clCreateKernel, _cl_kernel*(_cl_program*, const char*, int*))                                  \
  X(clCreateProgramWithSource,                                                                     \
    _cl_program*(_cl_context*, unsigned, const char**, const std::size_t*, int*))                  \
  X(clCreateUserEvent, _cl_event*(_cl_context*, int*))                                             \
  X(clEnqueueBarrierWithWaitList, int(_cl_command_queue*, FERRY_CL_EVENTS))                        \
  X(clEnqueueCopyBuffer, int(_cl_command_queue*, _cl_mem*, _cl_mem*, std::size_t, std::size_t,     \
                             std::size_t, FERRY_CL_EVENTS))                                        \
  X(clEnqueueCopyBufferRect,                                                                       \
    int(_cl_command_queue*, _cl_mem*, _cl_mem*, FERRY_CL_RECTANGLE, FERRY_CL_EVENTS))              \
  X(clEnqueueMapBuffer, void*(_cl_command_queue*, _cl_mem*, unsigned, std::uint64_t, std::size_t,  \
                              std::size_t, FERRY_CL_EVENTS, int*))                                 \
  X(clEnqueueMarkerWithWaitList, int(_cl_command_queue*, FERRY_CL_EVENTS))                         \
  X(clEnqueueMigrateMemObjects,                                                                    \
    int(_cl_command_queue*, unsigned, _cl_mem* const*, std::uint64_t, FERRY_CL_EVENTS))            \
  X(clEnqueueNDRangeKernel, int(_cl_command_queue*, _cl_kernel*, unsigned, const std::size_t*,     \
                                const std::size_t*, const std::size_t*, FERRY_CL_EVENTS))          \
  X(clEnqueueReadBuffer,                                                                           \
    int(_cl_command_queue*, _cl_mem*, unsigned, std::size_t, std::size_t, void*, FERRY_CL_EVENTS)) \
  X(clEnqueueReadBufferRect,                                                                       \
    int(_cl_command_queue*, _cl_mem*, unsigned, FERRY_CL_RECTANGLE, void*, FERRY_CL_EVENTS))       \
  X(clEnqueueUnmapMemObject, int(_cl_command_queue*, _cl_mem*, void*, FERRY_CL_EVENTS))            \
  X(clEnqueueWriteBuffer, int(_cl_command_queue*, _cl_mem*, unsigned, std::size_t, std::size_t,    \
                              const void*, FERRY_CL_EVENTS))                                       \
  X(clEnqueueWriteBufferRect,                                                                      \
    int(_cl_command_queue*, _cl_mem*, unsigned, FERRY_CL_RECTANGLE, const void*, FERRY_CL_EVENTS)) \
  X(clFinish, int(_cl_command_queue*))                                                             \
  X(clFlush, int(_cl_command_queue*))                                                              \
  X(clGetDeviceIDs, int(_cl_platform_id*, std::uint64_t, unsigned, _cl_device_id**, unsigned*))    \
  X(clGetDeviceInfo, int(_cl_device_id*, FERRY_CL_ANSWER))                                         \
  X(clGetEventInfo, int(_cl_event*, FERRY_CL_ANSWER))                                              \
  X(clGetEventProfilingInfo, int(_cl_event*, FERRY_CL_ANSWER))                                     \
  X(clGetKernelArgInfo, int(_cl_kernel*, unsigned, FERRY_CL_ANSWER))                               \
  X(clGetKernelInfo, int(_cl_kernel*, FERRY_CL_ANSWER))                                            \
  X(clGetKernelWorkGroupInfo, int(_cl_kernel*, _cl_device_id*, FERRY_CL_ANSWER))                   \
  X(clGetPlatformIDs, int(unsigned, _cl_platform_id**, unsigned*))                                 \
  X(clGetProgramBuildInfo, int(_cl_program*, _cl_device_id*, FERRY_CL_ANSWER))                     \
  X(clGetProgramInfo, int(_cl_program*, FERRY_CL_ANSWER))                                          \
  X(clReleaseCommandQueue, int(_cl_command_queue*))                                                \
  X(clReleaseEvent, int(_cl_event*))                                                               \
  X(clReleaseKernel, int(_cl_kernel*))                                                             \
  X(clReleaseMemObject, int(_cl_mem*))                                                             \
  X(clReleaseProgram, int(_cl_program*))                                                           \
  X(clSetKernelArg, int(_cl_kernel*, unsigned, std::size_t, const void*))                          \
  X(clSetUserEventStatus, int(_cl_event*, int))                                                    \
  X(clWaitForEvents, int(unsigned, _cl_event* const*))

struct Loader {
#define FERRY_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  FERRY_CL_FUNCTIONS(FERRY_DECLARE)
#undef FERRY_DECLARE
};

/// Throws `kNoDevice` with the reason if OpenCL is not installed.
const Loader& cl();

/// Whether this process was forked after OpenCL was opened: the driver's threads did not come
/// along.
bool is_forked_child() noexcept;
/// Throws `kNoDevice` if so.
void refuse_forked_child();

/// `kOutOfMemory` or `kDevice`, naming the call and the status.
Error error_from(int status, const char* call);

inline void check(int status, const char* call) {
  if (status != 0) throw error_from(status, call);
}

template <class Handle>
using Owned = std::unique_ptr<Handle, int (*)(Handle*)>;

/// Calls a function that returns a handle and takes its status last.
template <class Function, class... Arguments>
auto create(const char* call, Function function, Arguments... arguments) {
  refuse_forked_child();
  int status = 0;
  auto* handle = function(arguments..., &status);
  check(status, call);
  return handle;
}

/// Calls a `clGet...Info` function.
template <class T, class Function, class... Arguments>
T query(Function function, Arguments... arguments) {
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t size = 0;
    check(function(arguments..., 0, nullptr, &size), "an OpenCL query");
    value.resize(size);
    check(function(arguments..., size, value.data(), nullptr), "an OpenCL query");
    std::erase(value, '\0');
  } else {
    check(function(arguments..., sizeof value, &value, nullptr), "an OpenCL query");
  }
  return value;
}

}  // namespace ferry::opencl::detail
