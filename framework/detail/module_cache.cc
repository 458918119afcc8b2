#include "ferry/framework/detail/module_cache.h"

#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/error.h"

namespace ferry::detail {

KernelState& ModuleState::kernel(const std::string& name) {
  const std::lock_guard lock(mutex_);
  auto found = kernels_.find(name);
  if (found == kernels_.end()) {
    found = kernels_.emplace(name, KernelState{&device_, name, backend_->kernel(name)}).first;
    if (const auto* known = find_extension<INumberParameters>(*found->second.backend))
      found->second.numbers = known->numbers();
  }
  return found->second;
}

KernelState* ModuleCache::find_kernel(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = kernels_.find(key);
  return found == kernels_.end() ? nullptr : found->second;
}

void ModuleCache::remember_kernel(std::string_view key, KernelState& kernel) {
  if (kernel.device != &device_)
    throw Error(ErrorCode::kInvalidArgument,
                "cached_kernel: '" + kernel.name + "' is another device's");
  const std::lock_guard lock(mutex_);
  kernels_.emplace(key, &kernel);
}

ModuleState& ModuleCache::compile(std::string_view source,
                                  const std::vector<std::string>& options) {
  auto* compiler = find_extension<ICompiler>(device_.backend());
  if (!compiler) throw Error(ErrorCode::kUnsupported, device_.name() + " cannot compile kernels");
  Key key(source, options);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = modules_.find(key); found != modules_.end()) return *found->second;
  }
  // Compiling is slow, so it runs unlocked. Of two threads that race, the first to finish wins.
  auto module = std::make_unique<ModuleState>(device_, compiler->compile(source, options));
  const std::lock_guard lock(mutex_);
  return *modules_.try_emplace(std::move(key), std::move(module)).first->second;
}

}  // namespace ferry::detail
