// What Ferry uses of NVRTC. library_abi_test.cc checks it against the header.
#pragma once

#include <cstddef>

struct _nvrtcProgram;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming):
                       // NVIDIA's

namespace ferry::cuda::detail {

using NvrtcProgram = _nvrtcProgram*;

inline constexpr int kNvrtcBuiltinsFailed = 7;

// The name, the result, the parameters. Enumerations are `int`.
#define FERRY_NVRTC_FUNCTIONS(X)                                                               \
  X(nvrtcCompileProgram, int, NvrtcProgram, int, const char* const*)                           \
  X(nvrtcCreateProgram, int, NvrtcProgram*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                        \
  X(nvrtcDestroyProgram, int, NvrtcProgram*)                                                   \
  X(nvrtcGetCUBIN, int, NvrtcProgram, char*)                                                   \
  X(nvrtcGetCUBINSize, int, NvrtcProgram, std::size_t*)                                        \
  X(nvrtcGetErrorString, const char*, int)                                                     \
  X(nvrtcGetNumSupportedArchs, int, int*)                                                      \
  X(nvrtcGetPTX, int, NvrtcProgram, char*)                                                     \
  X(nvrtcGetPTXSize, int, NvrtcProgram, std::size_t*)                                          \
  X(nvrtcGetProgramLog, int, NvrtcProgram, char*)                                              \
  X(nvrtcGetProgramLogSize, int, NvrtcProgram, std::size_t*)                                   \
  X(nvrtcGetSupportedArchs, int, int*)                                                         \
  X(nvrtcVersion, int, int*, int*)

}  // namespace ferry::cuda::detail
