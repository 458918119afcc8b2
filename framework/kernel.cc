#include "ferry/framework/kernel.h"

#include "ferry/framework/detail/module_cache.h"

namespace ferry {

const std::string& Kernel::name() const noexcept { return state_->name; }

Kernel Module::kernel(const std::string& name) const {
  return Kernel(std::shared_ptr<detail::KernelState>(state_, &state_->kernel(name)));
}

}  // namespace ferry
