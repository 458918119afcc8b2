#include "ferry/backends/cuda/detail/nvrtc.h"

#include <algorithm>
#include <filesystem>
#include <memory>

#include "ferry/backends/cuda/detail/toolkit.h"

namespace ferry::cuda::detail {
namespace {

struct Nvrtc {
  const char* (*error_string)(int);
  int (*arch_count)(int*);
  int (*archs)(int*);
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy)(void**);
  int (*compile)(void*, int, const char* const*);

  struct Output {
    int (*size)(void*, std::size_t*);
    int (*get)(void*, char*);

    std::string of(void* program) const {
      std::size_t bytes = 0;
      if (size(program, &bytes) != 0 || bytes == 0) return {};
      std::string text(bytes, '\0');
      return get(program, text.data()) == 0 ? text : std::string();
    }
  };
  Output log, cubin, ptx;
};

Nvrtc load() {
  const SharedLibrary library =
      open_library("NVRTC, the CUDA compiler,", "nvrtc", toolkit_versions());
  Nvrtc api{};
  library.bind(api.error_string, "nvrtcGetErrorString");
  library.bind(api.arch_count, "nvrtcGetNumSupportedArchs");
  library.bind(api.archs, "nvrtcGetSupportedArchs");
  library.bind(api.create, "nvrtcCreateProgram");
  library.bind(api.destroy, "nvrtcDestroyProgram");
  library.bind(api.compile, "nvrtcCompileProgram");
  library.bind(api.log.size, "nvrtcGetProgramLogSize");
  library.bind(api.log.get, "nvrtcGetProgramLog");
  library.bind(api.cubin.size, "nvrtcGetCUBINSize");
  library.bind(api.cubin.get, "nvrtcGetCUBIN");
  library.bind(api.ptx.size, "nvrtcGetPTXSize");
  library.bind(api.ptx.get, "nvrtcGetPTX");
  return api;
}

std::string arch_option(const Nvrtc& api, const DeviceInfo& card) {
  int count = 0;
  api.arch_count(&count);
  std::vector<int> known(count);
  api.archs(known.data());
  const int wanted = card.capability_major * 10 + card.capability_minor;
  int best = 0;
  for (const int arch : known) best = arch <= wanted ? std::max(best, arch) : best;
  if (best == 0)
    throw Error(ErrorCode::kUnsupported, "this NVRTC no longer compiles for " + card.arch());
  return (best == wanted ? "-arch=sm_" : "-arch=compute_") + std::to_string(best);
}

std::vector<std::string> with_defaults(const Nvrtc& api, const DeviceInfo& card,
                                       std::vector<std::string> options) {
  const bool has_arch = std::ranges::any_of(options, [](const std::string& option) {
    return option.starts_with("-arch") || option.starts_with("--gpu-architecture");
  });
  if (!has_arch) options.push_back(arch_option(api, card));
  for (const std::string& home : toolkit_homes()) {
    std::error_code ignored;
    if (!std::filesystem::exists(home + "/include/cuda_fp16.h", ignored)) continue;
    options.push_back("-I" + home + "/include");
    options.push_back("-I" + home + "/include/cccl");
    break;
  }
  return options;
}

}  // namespace

std::string compile_source(const DeviceInfo& card, std::string_view source,
                           const std::vector<std::string>& options) {
  static const Loaded<Nvrtc> loaded(load);
  const Nvrtc& api = loaded.get();
  const std::vector<std::string> all = with_defaults(api, card, options);
  std::vector<const char*> arguments(all.size());
  std::ranges::transform(all, arguments.begin(), &std::string::c_str);

  void* program = nullptr;
  int result = api.create(&program, std::string(source).c_str(), "kernel.cu", 0, nullptr, nullptr);
  if (result != 0) {
    throw Error(ErrorCode::kCompile,
                std::string("nvrtcCreateProgram: ") + api.error_string(result));
  }
  const std::unique_ptr<void*, decltype(api.destroy)> owner(&program, api.destroy);
  result = api.compile(program, static_cast<int>(arguments.size()), arguments.data());
  if (result != 0) {
    std::string log = api.log.of(program);
    std::erase(log, '\0');
    throw Error(ErrorCode::kCompile, std::string(api.error_string(result)) + ":\n" + log);
  }
  std::string image = api.cubin.of(program);
  return image.empty() ? api.ptx.of(program) : image;
}

}  // namespace ferry::cuda::detail
