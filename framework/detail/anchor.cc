#include "ferry/framework/detail/anchor.h"

namespace ferry::detail {

Anchor::Anchor(IDevice& device, std::size_t size)
    : reserving_(find_extension<IReserving>(device)),
      memory_(reserving_ ? reserving_->reserve_memory(size) : device.alloc_memory(size)) {
  if (auto* const addressing = find_extension<IAddressing>(device))
    address_ = addressing->address(memory_);
}

bool Anchor::try_take() noexcept {
  ThreadId taker = taker_;
  return (taker == kNobody || (taker != kSettled && was_lost_in_fork(taker))) &&
         taker_.compare_exchange_strong(taker, this_thread_id());
}

void Anchor::commit() {
  const std::lock_guard lock(mutex_);
  if (commits_ == 0 && reserving_) reserving_->commit(memory_);
  ++commits_;
}

void Anchor::decommit() noexcept {
  const std::lock_guard lock(mutex_);
  if (--commits_ == 0 && reserving_) reserving_->decommit(memory_);
}

}  // namespace ferry::detail
