#include "ferry/framework/kernel.h"

#include "ferry/framework/detail/module_cache.h"

namespace ferry {

const std::string& Kernel::name() const noexcept { return state_->name; }

IKernel& detail::backend_of_kernel(const Kernel& kernel) noexcept {
  return *Handles::state(kernel)->backend;
}

Kernel Module::kernel(const std::string& name) const {
  return Kernel(std::shared_ptr<detail::KernelState>(state_, &state_->kernel(name)));
}

}  // namespace ferry
