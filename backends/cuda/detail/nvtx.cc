#include "ferry/backends/cuda/detail/nvtx.h"

#include <cstdlib>

#include "ferry/backends/cuda/detail/toolkit.h"

namespace ferry::cuda::detail {
namespace {

class Nvtx final : public IProfiler {
 public:
  explicit Nvtx(const SharedLibrary& library) {
    library.bind(push_, "nvtxRangePushA");
    library.bind(pop_, "nvtxRangePop");
  }

  void begin_range(const std::string& name) noexcept override { push_(name.c_str()); }
  void end_range() noexcept override { pop_(); }

 private:
  int (*push_)(const char*) = nullptr;
  int (*pop_)() = nullptr;
};

IProfiler* load() {
  if (!secure_getenv("NVTX_INJECTION64_PATH")) return nullptr;  // Profilers set it.
  for (const char* name : {"nvtx3interop", "nvToolsExt"}) {
    try {
      return new Nvtx(open_library("NVTX", name, {1}));
    } catch (const Error&) {  // Ignored: a toolkit has one or the other.
    }
  }
  return nullptr;
}

}  // namespace

IProfiler* nvtx() {
  static IProfiler* const profiler = load();
  return profiler;
}

}  // namespace ferry::cuda::detail
