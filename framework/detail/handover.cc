#include "ferry/framework/detail/handover.h"

namespace ferry::detail {

boost::any Handover::rescue(const Download& download) {
  for (const Stamp& stamp : work_) stamp.host_wait(Need::kOrder);
  const std::lock_guard lock(mutex_);
  if (!is_rescued_) {
    memory_ = download(memory_, size_);
    is_rescued_ = true;
  }
  return memory_;
}

void Handover::let_go() noexcept {
  // Only a handover that has failed is ever rescued, so nobody else is using the memory.
  if (!has_succeeded()) return;
  const std::lock_guard lock(mutex_);
  memory_.clear();
}

void Handovers::forget_settled() noexcept {
  std::erase_if(*this, [](const std::shared_ptr<Handover>& handover) {
    const bool settled = handover->is_settled();
    if (settled) handover->let_go();
    return settled;
  });
}

}  // namespace ferry::detail
