#include "ferry/backends/cuda/detail/nvtx.h"

#include <cstdlib>

#include "ferry/backends/cuda/detail/library_abi.h"
#include "ferry/backends/cuda/detail/vendor_libraries.h"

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
  NvtxPush* push_ = nullptr;
  NvtxPop* pop_ = nullptr;
};

IProfiler* load_nvtx() {
  if (!secure_getenv("NVTX_INJECTION64_PATH")) return nullptr;  // Profilers set it.
  try {
    return new Nvtx(nvtx_library().symbols);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

IProfiler* nvtx() {
  static IProfiler* const profiler = load_nvtx();
  return profiler;
}

}  // namespace ferry::cuda::detail
