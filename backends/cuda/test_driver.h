// The driver calls with which tests play a program that uses CUDA by itself.
#pragma once

#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/framework/shared_library.h"
#include "tests/support/on_gpu.h"

namespace ferry::testing {

template <class... Arguments>
int call_driver(const char* symbol, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  SharedLibrary("the driver", {"libcuda.so.1"}, ErrorCode::kNoDevice).bind(function, symbol);
  return function(arguments...);
}

inline CUctx_st* current_context() {
  CUctx_st* context = nullptr;
  EXPECT_EQ(call_driver("cuCtxGetCurrent", &context), 0);
  return context;
}

/// Not current afterwards.
inline CUctx_st* new_context() {
  CUctx_st* context = nullptr;
  EXPECT_EQ(call_driver("cuCtxCreate_v2", &context, 0, 0), 0);
  EXPECT_EQ(call_driver("cuCtxPopCurrent_v2", &context), 0);
  return context;
}

inline CUstream_st* new_raw_stream(const Device& device) {
  const cuda::ContextGuard current{cuda::Context(device)};
  CUstream_st* stream = nullptr;
  EXPECT_EQ(call_driver("cuStreamCreate", &stream, cuda::detail::kStreamNonBlocking), 0);
  return stream;
}

}  // namespace ferry::testing
