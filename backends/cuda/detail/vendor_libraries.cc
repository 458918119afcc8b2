#include "ferry/backends/cuda/detail/vendor_libraries.h"

namespace ferry::cuda::detail {

const ToolkitLibrary& cublas_library() {
  static const Loaded<ToolkitLibrary> library(
      [] { return open_library("cuBLAS", "cublas", toolkit_versions(oldest_card())); });
  return library.get();
}

const ToolkitLibrary& cutensor_library() {
  static const Loaded<ToolkitLibrary> library([] {
    const auto open = [] { return open_library("cuTENSOR 2", "cutensor", {2}); };
    // It needs the cuBLASLt of the toolkit that it was built for, which the loader may not find.
    for (const int version : toolkit_versions(oldest_card())) {
      try {
        return open();
      } catch (const Error&) {  // Ignored: the last attempt gives the reason.
      }
      try {
        open_library("cuBLASLt", "cublasLt", {version});
      } catch (const Error&) {  // Ignored: it may be built for another version.
      }
    }
    return open();
  });
  return library.get();
}

const NppLibraries& npp_libraries() {
  static const Loaded<NppLibraries> parts([] {
    // The core first, because the others need it and may not find it.
    const int version = open_library("NPP", "nppc", toolkit_versions(oldest_card())).version;
    return NppLibraries{open_library("NPP", "nppig", {version}),
                        open_library("NPP", "nppidei", {version})};
  });
  return parts.get();
}

const ToolkitLibrary& nvtx_library() {
  static const Loaded<ToolkitLibrary> library([] {
    try {
      return open_library("NVTX", "nvtx3interop", {1});
    } catch (const Error&) {
      return open_library("NVTX", "nvToolsExt", {1});  // Its name in older toolkits.
    }
  });
  return library.get();
}

}  // namespace ferry::cuda::detail
