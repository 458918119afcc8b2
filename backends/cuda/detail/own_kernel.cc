#include "ferry/backends/cuda/detail/own_kernel.h"

#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {

CUfunc_st* own_kernel(ContextState& context, LazyHandle& cache, const char* name,
                      const std::function<std::string()>& ptx) {
  return static_cast<CUfunc_st*>(cache.get([&]() -> std::shared_ptr<void> {
    const Current api(context);
    CUmod_st* module = nullptr;
    CUfunc_st* function = nullptr;
    try_ungated([&] {
      if (api->cuModuleLoadDataEx(&module, ptx().c_str(), 0, nullptr, nullptr) != kSuccess) return;
      if (api->cuModuleGetFunction(&function, module, name) != kSuccess)
        api->cuModuleUnload(module);
    });
    if (!function) return nullptr;
    return {function, [unload = api->cuModuleUnload, module](void*) { unload(module); }};
  }));
}

}  // namespace ferry::cuda::detail
