#include "ferry/framework/device.h"

#include "ferry/framework/detail/capture.h"
#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/detail/interruption.h"

namespace ferry {

const Hardware& Device::hardware() const noexcept { return state_->hardware(); }

const std::string& Device::name() const noexcept { return state_->name(); }

bool Device::is_host() const noexcept { return state_->is_host(); }

Stream Device::default_stream() const {
  std::shared_ptr<detail::StreamState> stream = state_->default_stream();
  detail::StreamState* const address = stream.get();
  if (is_host()) return Stream({state_, address});
  // The stream cannot own the device that owns it, so the handle owns both.
  return Stream(
      {std::make_shared<std::pair<decltype(state_), decltype(stream)>>(state_, std::move(stream)),
       address});
}

Stream Device::new_stream() const { return make_stream(*this, state_->backend().create_stream()); }

void Device::synchronize() const {
  const detail::ICapture* const capture = detail::this_capture;
  if (capture && capture->timeline().device() == &state_->backend())
    detail::refuse_if_captured(capture->timeline(), "Device::synchronize");
  const detail::SafeToInterrupt safe;
  state_->synchronize();
}

Module Device::compile(std::string_view source, const std::vector<std::string>& options) const {
  state_->default_stream()->timeline->check_access();  // A lost device says so, cache or no cache.
  return Module(
      std::shared_ptr<detail::ModuleState>(state_, &state_->modules().compile(source, options)));
}

Kernel Device::cached_kernel(std::string_view key, const std::function<Kernel()>& make) const {
  if (detail::KernelState* known = state_->modules().find_kernel(key))
    return Kernel({state_, known});
  Kernel made = make();
  state_->modules().remember_kernel(key, *detail::Handles::state(made));
  return made;
}

void* Device::find_attached(const void* key,
                            const std::function<std::shared_ptr<void>()>& make) const {
  return state_->attachments().get(key, make);
}

void Device::set_memory_budget(std::uint64_t bytes) const { state_->set_budget(bytes); }

std::uint64_t Device::memory_budget() const noexcept { return state_->pool().budget(); }

Stats Device::stats() const { return state_->stats(); }

void Device::release_cached_memory() const { state_->pool().release_cached(); }

}  // namespace ferry
