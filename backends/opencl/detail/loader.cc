#include "ferry/backends/opencl/detail/loader.h"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "ferry/framework/shared_library.h"

namespace ferry::opencl::detail {

namespace {

std::atomic<bool> forked{false};

}  // namespace

bool is_forked_child() noexcept { return forked.load(std::memory_order_relaxed); }

void refuse_forked_child() {
  if (!is_forked_child()) return;
  throw Error(ErrorCode::kNoDevice,
              "OpenCL cannot be used in a process that was forked after it was opened");
}

const Loader& cl() {
  static const Loader table = [] {
    const SharedLibrary library("the OpenCL loader", {"libOpenCL.so.1"}, ErrorCode::kNoDevice);
    Loader functions;
#define FERRY_BIND(name, ...) library.bind(functions.name, #name);
    FERRY_CL_FUNCTIONS(FERRY_BIND)
#undef FERRY_BIND
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return functions;
  }();
  return table;
}

Error error_from(int status, const char* call) {
  std::string name = "OpenCL status " + std::to_string(status);
#define FERRY_NAME(ours, opencl_name, value) \
  if (std::cmp_equal(status, value)) name = #opencl_name;
  FERRY_CL_CONSTANTS(FERRY_NAME)
#undef FERRY_NAME
  const bool full = status == kAllocationFailed || status == kOutOfHostMemory;
  return {full ? ErrorCode::kOutOfMemory : ErrorCode::kDevice, call + (": " + name)};
}

}  // namespace ferry::opencl::detail
