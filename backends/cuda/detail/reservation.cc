#include "ferry/backends/cuda/detail/reservation.h"

#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {
namespace {

MemoryProperties properties_for(const ContextState& context) {
  return {.type = kPinnedAllocation, .location = {kLocationDevice, context.ordinal()}};
}

}  // namespace

std::shared_ptr<Reservation> Reservation::create(const std::shared_ptr<ContextState>& context,
                                                 std::size_t bytes) {
  if (attribute(context->ordinal(), kHasVirtualMemory) == 0) return nullptr;
  const MemoryProperties properties = properties_for(*context);
  std::size_t page = 0;
  context->check(Current(*context)->cuMemGetAllocationGranularity(&page, &properties, 0),
                 "cuMemGetAllocationGranularity");
  if (bytes < page / 2) return nullptr;
  return std::make_shared<Reservation>(context, (bytes + page - 1) / page * page);
}

Reservation::Reservation(std::shared_ptr<ContextState> context, std::size_t size)
    : context_(std::move(context)), size_(size) {
  context_->check(Current(*context_)->cuMemAddressReserve(&address_, size_, 0, 0, 0),
                  "cuMemAddressReserve");
}

Reservation::~Reservation() {
  // Unlike other memory, this belongs to no context, and so must be freed even if that has gone.
  release_soon([address = address_, size = size_, is_mapped = is_mapped_] {
    const Driver* const api = usable_driver.load(std::memory_order_acquire);
    if (!api) return;
    const RelaxedCapture relaxed(*api);
    if (is_mapped) api->cuMemUnmap(address, size);
    api->cuMemAddressFree(address, size);
  });
}

void Reservation::commit() {
  for (bool may_retry = true;; may_retry = false) {
    try {
      const std::lock_guard lock(mutex_);
      if (!is_mapped_) map();
      is_wanted_ = is_mapped_ = true;
      return;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || !may_retry || !finish_releases()) throw;
    }
  }
}

void Reservation::map() {
  const Current api(*context_);
  const MemoryProperties properties = properties_for(*context_);
  unsigned long long memory = 0;
  context_->check(api->cuMemCreate(&memory, size_, &properties, 0), "cuMemCreate");
  const Result mapped = api->cuMemMap(address_, size_, 0, memory, 0);
  api->cuMemRelease(memory);  // The mapping keeps it.
  context_->check(mapped, "cuMemMap");
  const MemoryAccess access{properties.location, kReadAndWrite};
  const Result opened = api->cuMemSetAccess(address_, size_, &access, 1);
  if (opened != kSuccess) api->cuMemUnmap(address_, size_);
  context_->check(opened, "cuMemSetAccess");
}

void Reservation::decommit() noexcept {
  if (forked()) return;
  std::unique_lock lock(mutex_);
  is_wanted_ = false;
  lock.unlock();
  release_soon([weak = weak_from_this()] {
    const std::shared_ptr<Reservation> self = weak.lock();
    if (!self) return;
    const std::lock_guard again(self->mutex_);
    if (self->is_wanted_ || !self->is_mapped_) return;
    self->context_->clean_up([&](const Driver& api) {
      self->is_mapped_ = api.cuMemUnmap(self->address_, self->size_) != kSuccess;
    });
  });
}

}  // namespace ferry::cuda::detail
