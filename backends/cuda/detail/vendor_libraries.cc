#include "ferry/backends/cuda/detail/vendor_libraries.h"

#include <cstdlib>
#include <filesystem>

#include "ferry/backends/cuda/detail/library_abi.h"

namespace ferry::cuda::detail {

const ToolkitLibrary& cublas_library() {
  static const Loaded<ToolkitLibrary> library(
      [] { return open_library("cuBLAS", "cublas", toolkit_versions(oldest_card())); });
  return library.get();
}

const ToolkitLibrary& cudnn_library() {
  static const Loaded<ToolkitLibrary> library([] {
    if (const char* wanted = std::getenv("FERRY_CUDNN"); wanted && std::string_view(wanted) == "0")
      throw Error(ErrorCode::kUnsupported, "cuDNN is turned off by FERRY_CUDNN=0");
    const ToolkitLibrary front = open_library("cuDNN 9", "cudnn", {9});
    // It loads its parts and cuBLASLt at their first use, and aborts if one is missing.
    const std::filesystem::path folder = std::filesystem::path(front.path).parent_path();
    for (const char* part : {"libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_adv.so.9"})
      const SharedLibrary loaded("a part of cuDNN 9", {folder / part}, ErrorCode::kUnsupported);
    CudnnVersion* built_for = nullptr;
    front.symbols.bind(built_for, "cudnnGetCudartVersion");
    open_library("cuBLASLt, which cuDNN needs,", "cublasLt",
                 {static_cast<int>(built_for() / 1000)});
    return front;
  });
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
