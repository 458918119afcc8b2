#include "ferry/backends/cuda/detail/cuda_module.h"

#include <array>
#include <boost/core/demangle.hpp>

#include "ferry/backends/cuda/detail/cuda_kernel.h"
#include "ferry/backends/cuda/detail/early_start.h"
#include "ferry/backends/cuda/detail/gates.h"
#include "ferry/backends/cuda/detail/image.h"
#include "ferry/backends/cuda/detail/kernel_cache.h"
#include "ferry/backends/cuda/detail/locations.h"
#include "ferry/backends/cuda/detail/nvrtc.h"

namespace ferry::cuda::detail {
namespace {

/// "void ns::scale<float>(float*)" gives "ns::scale<float>".
std::string plain_name(const char* symbol) {
  std::string name = boost::core::demangle(symbol);
  if (name.starts_with("void ")) name.erase(0, 5);
  int depth = 0;
  for (std::size_t i = name.size(); name.ends_with(')') && i-- > 0;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, i);
  }
  return name;
}

[[noreturn]] void throw_missing(const std::string& name, const std::string& hint) {
  throw Error(ErrorCode::kInvalidArgument,
              "the module has no kernel named '" + name + "'; " + hint);
}

std::string image_for(const DeviceInfo& card, std::string_view code,
                      const std::vector<std::string>& options) {
  if (kind_of(code) != ImageKind::kSource) {
    if (options.empty()) return std::string(code);
    throw Error(ErrorCode::kInvalidArgument, "PTX, cubin and fatbin take no compiler options");
  }
  if (code.find('\0') < code.find_last_not_of('\0')) {
    throw Error(ErrorCode::kCompile, "the code is binary, but neither a cubin nor a fatbin");
  }
  const auto compile = [&] { return compile_source(card, code, options); };
  if (may_include_own_files(code, options)) return compile();
  // NVRTC's version is left out: loading the library to ask costs more than the cache saves.
  std::vector<std::string> key = toolkit_roots();
  key.insert(key.end(),
             {"cuda", card.arch(), version_text(card.driver_version), std::string(code)});
  key.insert(key.end(), options.begin(), options.end());
  return cached_on_disk(key, compile);
}

class CudaModule final : public IModule {
 public:
  CudaModule(std::shared_ptr<ContextState> context, std::string image,
             std::optional<std::uint64_t> early_reads)
      : context_(std::move(context)), image_(std::move(image)), early_reads_(early_reads) {
    check_bounds(image_);
    std::string log(8192, '\0');
    std::array options{kJitErrorLog, kJitErrorLogSize};
    std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
    const Current api(*context_);
    Result result = kSuccess;
    run_ungated([&] {
      result = api->cuModuleLoadDataEx(&handle_, image_.c_str(), options.size(), options.data(),
                                       values.data());
    });
    try {
      context_->check(result, "cuModuleLoadDataEx");
    } catch (const Error& error) {
      context_->check_alive();
      if (error.code() == ErrorCode::kOutOfMemory) throw;
      log.resize(log.find('\0'));
      throw Error(ErrorCode::kCompile, error.what() + (log.empty() ? "" : ":\n" + log));
    }
  }
  ~CudaModule() override {
    context_->clean_up([&](const Driver& api) { api.cuModuleUnload(handle_); });
  }

  std::unique_ptr<IKernel> kernel(const std::string& name) override {
    const Current api(*context_);
    CUfunc_st* function = nullptr;
    const std::string symbol = symbol_for(name);
    const Result result = api->cuModuleGetFunction(&function, handle_, symbol.c_str());
    context_->check(result, "cuModuleGetFunction");
    return std::make_unique<CudaKernel>(*context_, function, name, parameter_count(image_, symbol),
                                        early_reads_);
  }

 private:
  bool has_kernel(const std::string& symbol) const {
    CUfunc_st* function = nullptr;
    const Result result = driver().cuModuleGetFunction(&function, handle_, symbol.c_str());
    if (result == kNotFound || result == kInvalidValue) return false;
    context_->check(result, "cuModuleGetFunction");
    return true;
  }

  /// Drivers before 12.4 cannot list a module's kernels, so for those the image is read.
  std::set<std::string> kernel_symbols() const {
    const Driver& api = driver();
    std::set<std::string> symbols;
    if (!api.cuModuleEnumerateFunctions) {
      symbols = function_symbols(image_);
      std::erase_if(symbols, [&](const std::string& symbol) { return !has_kernel(symbol); });
      return symbols;
    }
    unsigned count = 0;
    context_->check(api.cuModuleGetFunctionCount(&count, handle_), "cuModuleGetFunctionCount");
    std::vector<CUfunc_st*> functions(count);
    if (count != 0) {
      context_->check(api.cuModuleEnumerateFunctions(functions.data(), count, handle_),
                      "cuModuleEnumerateFunctions");
    }
    for (CUfunc_st* function : functions) {
      const char* symbol = "";
      context_->check(api.cuFuncGetName(&symbol, function), "cuFuncGetName");
      symbols.emplace(symbol);
    }
    return symbols;
  }

  /// The symbol of the one kernel that C++ or the linker calls `name`.
  std::string symbol_for(const std::string& name) const {
    const bool lists_kernels = driver().cuModuleEnumerateFunctions != nullptr;
    if (!lists_kernels && has_kernel(name)) return name;
    std::vector<std::string> matches;
    std::string known;
    for (const std::string& symbol : kernel_symbols()) {
      if (symbol == name) return name;
      known += (known.empty() ? "" : ", ") + plain_name(symbol.c_str());
      if (plain_name(symbol.c_str()) == name) matches.push_back(symbol);
    }
    if (known.empty() && !lists_kernels && kind_of(image_) == ImageKind::kFatbin) {
      throw_missing(name, "before driver 12.4, a compressed fatbin needs the mangled name");
    }
    if (matches.empty()) throw_missing(name, "it has " + (known.empty() ? "none" : known));
    if (matches.size() == 1) return matches.front();
    throw Error(ErrorCode::kInvalidArgument,
                "'" + name + "' is overloaded; use a mangled name, such as " + matches.front());
  }

  const std::shared_ptr<ContextState> context_;
  const std::string image_;
  const std::optional<std::uint64_t> early_reads_;
  CUmod_st* handle_ = nullptr;
};

}  // namespace

std::unique_ptr<IModule> build_module(const std::shared_ptr<ContextState>& context,
                                      const DeviceInfo& card, std::string_view source,
                                      const std::vector<std::string>& options) {
  context->check_alive();
  std::string image = image_for(card, source, options);
  // An NVRTC that is older than the card gives PTX for an older architecture. That code lacks
  // `griddepcontrol.wait`, so its kernels must not start early.
  const bool can_wait = card.capability_major >= 9 && kind_of(image) == ImageKind::kCubin;
  return std::make_unique<CudaModule>(context, std::move(image),
                                      can_wait ? early_reads_in(options) : std::nullopt);
}

}  // namespace ferry::cuda::detail
