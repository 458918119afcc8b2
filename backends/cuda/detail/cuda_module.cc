#include "ferry/backends/cuda/detail/cuda_module.h"

#include <array>
#include <boost/core/demangle.hpp>

#include "ferry/backends/cuda/detail/cuda_kernel.h"
#include "ferry/backends/cuda/detail/gates.h"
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

class CudaModule final : public IModule {
 public:
  /// `image` ends with a NUL, as PTX must.
  CudaModule(std::shared_ptr<ContextState> context, const std::string& image)
      : context_(std::move(context)) {
    std::string log(8192, '\0');
    std::array options{kJitErrorLog, kJitErrorLogSize};
    std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
    const Unobtrusive api(context_->handle());
    Result result = kSuccess;
    run_ungated([&] {
      result = api->cuModuleLoadDataEx(&handle_, image.c_str(), options.size(), options.data(),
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
    const Unobtrusive api(context_->handle());
    CUfunc_st* function = nullptr;
    const Result result = api->cuModuleGetFunction(&function, handle_, name.c_str());
    if (result == kNotFound || result == kInvalidValue) {
      const std::string symbol = symbol_for(name);
      context_->check(api->cuModuleGetFunction(&function, handle_, symbol.c_str()),
                      "cuModuleGetFunction");
    } else {
      context_->check(result, "cuModuleGetFunction");
    }
    return std::make_unique<CudaKernel>(*context_, function, name);
  }

 private:
  /// The mangled name of the one kernel that C++ calls `name`.
  std::string symbol_for(const std::string& name) {
    const Driver& api = driver();
    const std::string missing = "the module has no kernel named '" + name + "'";
    if (!api.cuModuleEnumerateFunctions) {
      throw Error(ErrorCode::kInvalidArgument, missing + "; is it extern \"C\"?");
    }
    unsigned count = 0;
    context_->check(api.cuModuleGetFunctionCount(&count, handle_), "cuModuleGetFunctionCount");
    std::vector<CUfunc_st*> functions(count);
    if (count != 0) {
      context_->check(api.cuModuleEnumerateFunctions(functions.data(), count, handle_),
                      "cuModuleEnumerateFunctions");
    }
    std::vector<std::string> matches;
    std::string known;
    for (CUfunc_st* function : functions) {
      const char* symbol = "";
      context_->check(api.cuFuncGetName(&symbol, function), "cuFuncGetName");
      known += (known.empty() ? "" : ", ") + plain_name(symbol);
      if (plain_name(symbol) == name) matches.emplace_back(symbol);
    }
    if (matches.size() == 1) return matches.front();
    throw Error(ErrorCode::kInvalidArgument,
                matches.empty() ? missing + "; it has " + (known.empty() ? "none" : known)
                                : "'" + name + "' is overloaded; use a mangled name, such as " +
                                      matches.front());
  }

  const std::shared_ptr<ContextState> context_;
  CUmod_st* handle_ = nullptr;
};

}  // namespace

std::unique_ptr<IModule> build_module(const std::shared_ptr<ContextState>& context,
                                      const DeviceInfo& card, std::string_view source,
                                      const std::vector<std::string>& options) {
  context->check_alive();
  return std::make_unique<CudaModule>(context, compile_source(card, source, options));
}

}  // namespace ferry::cuda::detail
