#include "ferry/backends/cuda/library_info.h"

#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/backends/cuda/detail/nvrtc.h"
#include "ferry/backends/cuda/detail/vendor_libraries.h"

namespace ferry::cuda {
namespace {

template <class Find>
LibraryInfo describe(const char* name, const char* loss, Find find) {
  try {
    return {name, find(), {}};
  } catch (const Error& error) {
    std::string why = error.what();
    std::erase(why, '\n');
    return {name, {}, why + ". Without it, " + loss + "."};
  }
}

}  // namespace

std::vector<LibraryInfo> libraries() {
  try {
    detail::driver();       // Its version and its cards decide between toolkits.
  } catch (const Error&) {  // Ignored: the libraries can be looked for all the same.
  }
  const DeviceInfo card = detail::oldest_card();
  const auto for_card = [&](const detail::ToolkitLibrary& library) {
    detail::require_code_for(card, library);
    return library.path;
  };
  return {
      describe("NVRTC",
               "CUDA C++ cannot be compiled, and operations other than matrix products run on "
               "the host",
               [&] {
                 detail::compile_source(card, "", {});  // Only this shows that it is complete.
                 return detail::nvrtc_path(card);
               }),
      describe("cuBLAS", "large matrix products are slower, and cuda::Cublas is refused",
               [&] { return for_card(detail::cublas_library()); }),
      describe("cuDNN", "convolutions and recurrent layers are slower, and cuda::Cudnn is refused",
               [] { return detail::cudnn_library().path; }),
      describe("NPP", "ferry::npp and cuda::Npp are refused",
               [&] { return for_card(detail::npp_libraries().geometry); }),
      describe("cuTENSOR", "cuda::Cutensor is refused",
               [] { return detail::cutensor_library().path; }),
      describe("NVTX", "NVIDIA's profilers show no ranges for Ferry's work",
               [] { return detail::nvtx_library().path; })};
}

}  // namespace ferry::cuda
