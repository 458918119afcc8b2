#include "ferry/backends/sim/heap.h"

#include <algorithm>
#include <utility>

#include "ferry/backends/sim/sim.h"
#include "ferry/framework/error.h"

namespace ferry::sim {
namespace {

constexpr std::size_t kQuarantineBytes = std::size_t{16} << 20;
constexpr std::size_t kQuarantineBlocks = 256;

}  // namespace

void fill_with_poison(std::byte* data, std::size_t size) noexcept {
  std::fill_n(data, size, kPoison);
}

/// The deleter of reserved memory.
struct Heap::Reservation {
  void operator()(std::byte* /*data*/) const noexcept {
    const std::lock_guard lock(heap->mutex_);
    heap->used_ -= committed;
  }

  std::shared_ptr<Heap> heap;
  native::FlatBox box;
  std::size_t committed = 0;
};

void Heap::require_room_locked(std::size_t bytes) const {
  if (bytes > capacity_ - used_) {
    throw Error(ErrorCode::kOutOfMemory, std::to_string(capacity_ - used_) + " of " +
                                             std::to_string(capacity_) + " bytes are free");
  }
}

Memory Heap::reserve(std::size_t bytes) {
  const native::FlatBox box(bytes);
  return {{box.data(), Reservation{shared_from_this(), box}}, bytes};
}

void Heap::commit(const Memory& memory) {
  std::unique_lock lock(mutex_);
  require_room_locked(memory.size());
  used_ += memory.size();
  std::get_deleter<Reservation>(memory.data_)->committed = memory.size();
  lock.unlock();
  fill_with_poison(memory.data(), memory.size());
}

void Heap::decommit(const Memory& memory) noexcept {
  fill_with_poison(memory.data(), memory.size());
  const std::lock_guard lock(mutex_);
  used_ -= std::exchange(std::get_deleter<Reservation>(memory.data_)->committed, 0);
}

Memory Heap::allocate(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  require_room_locked(bytes);
  const native::FlatBox box(bytes);
  used_ += bytes;
  lock.unlock();
  fill_with_poison(box.data(), bytes);
  return {{box.data(), [heap = shared_from_this(), box](std::byte*) { heap->free(box); }}, bytes};
}

void Heap::free(const native::FlatBox& box) noexcept {
  fill_with_poison(box.data(), box.size());
  const std::lock_guard lock(mutex_);
  used_ -= box.size();
  try {
    quarantine_.push_back(box);
  } catch (const std::bad_alloc&) {
    return;
  }
  quarantined_ += box.size();
  while (quarantined_ > kQuarantineBytes || quarantine_.size() > kQuarantineBlocks) {
    quarantined_ -= quarantine_.front().size();
    quarantine_.pop_front();
  }
}

}  // namespace ferry::sim
