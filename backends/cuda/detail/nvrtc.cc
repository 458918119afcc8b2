#include "ferry/backends/cuda/detail/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "ferry/backends/cuda/detail/locations.h"
#include "ferry/backends/cuda/detail/nvrtc_abi.h"
#include "ferry/backends/cuda/detail/toolkit.h"

namespace ferry::cuda::detail {
namespace {

struct Nvrtc {
  std::string path;
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define FERRY_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  FERRY_NVRTC_FUNCTIONS(FERRY_DECLARE)
#undef FERRY_DECLARE
};

/// NVRTC opens its builtins by bare name, which fails in a folder that the loader does not search.
/// If they are loaded already, that name finds them.
void load_builtins(const Nvrtc& api) {
  int major = 0;
  int minor = 0;
  api.nvrtcVersion(&major, &minor);
  const std::string file =
      "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
  // If they are not beside it, NVRTC may yet find them. Otherwise compiling says what is missing.
  dlopen(std::filesystem::path(api.path).replace_filename(file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

Nvrtc load(const std::string& what, const std::vector<int>& versions) {
  const ToolkitLibrary library = open_library(what, "nvrtc", versions);
  Nvrtc api{library.path};
#define FERRY_BIND(name, ...) library.symbols.bind(api.name, #name);
  FERRY_NVRTC_FUNCTIONS(FERRY_BIND)
#undef FERRY_BIND
  load_builtins(api);
  return api;
}

/// Two versions can share a process, because no handle passes between them.
const Nvrtc& nvrtc_for(const DeviceInfo& card) {
  if (needs_cuda_12(card)) {
    static const Loaded<Nvrtc> old(
        [] { return load("NVRTC 12, the CUDA compiler for cards before sm_75,", {12}); });
    return old.get();
  }
  static const Loaded<Nvrtc> newest(
      [&] { return load("NVRTC, the CUDA compiler,", toolkit_versions(card)); });
  return newest.get();
}

/// The log, cubin or PTX. Empty if there is none.
std::string output_of(NvrtcProgram program, int (*size)(NvrtcProgram, std::size_t*),
                      int (*get)(NvrtcProgram, char*)) {
  std::size_t bytes = 0;
  if (size(program, &bytes) != 0 || bytes == 0) return {};
  std::string text(bytes, '\0');
  return get(program, text.data()) == 0 ? text : std::string();
}

std::string arch_option(const Nvrtc& api, const DeviceInfo& card) {
  int count = 0;
  api.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  api.nvrtcGetSupportedArchs(known.data());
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
  for (const std::string& folder : include_folders(api.path)) options.push_back("-I" + folder);
  return options;
}

}  // namespace

std::string nvrtc_path(const DeviceInfo& card) { return nvrtc_for(card).path; }

std::string compile_source(const DeviceInfo& card, std::string_view source,
                           const std::vector<std::string>& options) {
  const Nvrtc& api = nvrtc_for(card);
  const std::vector<std::string> all = with_defaults(api, card, options);
  std::vector<const char*> arguments(all.size());
  std::ranges::transform(all, arguments.begin(), &std::string::c_str);

  NvrtcProgram program = nullptr;
  int result = api.nvrtcCreateProgram(&program, std::string(source).c_str(), "kernel.cu", 0,
                                      nullptr, nullptr);
  if (result != 0) {
    throw Error(ErrorCode::kCompile,
                std::string("nvrtcCreateProgram: ") + api.nvrtcGetErrorString(result));
  }
  const std::unique_ptr<NvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &program, api.nvrtcDestroyProgram);
  result = api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  if (result != 0) {
    std::string log = output_of(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
    std::erase(log, '\0');
    throw Error(result == kNvrtcBuiltinsFailed ? ErrorCode::kUnsupported : ErrorCode::kCompile,
                std::string(api.nvrtcGetErrorString(result)) + ":\n" + log);
  }
  std::string image = output_of(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  return image.empty() ? output_of(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX) : image;
}

}  // namespace ferry::cuda::detail
