// What a storage does once its last handle and guard have gone, though claims may remain.
#include <thread>

#include "ferry/tensor/detail/hidden_wait.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

// Open claims stand in for a reference count, which would cost the hot path two atomics.
void Storage::orphan(Storage* storage) noexcept {
  std::unique_lock held(storage->lock);
  storage->orphaned_ = true;
  const bool idle = storage->open_ == 0;
  const bool sheds = storage->begin_shedding();
  held.unlock();
  if (idle) {
    delete storage;
  } else if (sheds) {
    storage->shed(true);
  }
}

Storage::~Storage() {
  for (const Slot& slot : slots_) slot.stamp.wait_quietly();
  // While the rest is whole, since an evicting thread can look at it. A borrowed copy is first in
  // the list, and goes last because it may wait.
  while (!copies.empty()) copies.pop_back();
}

template <class Test>
bool Storage::any_open(Test test) const noexcept {
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    return !slot.unpublished && slot.claim.intent != Intent::kNone && test(slot.claim);
  });
}

bool Storage::unowned() const noexcept {
  return orphaned_ && !any_open([](const Claim& claim) { return claim.intent < Intent::kFetch; });
}

bool Storage::begin_shedding() noexcept { return unowned() && !std::exchange(shedding_, true); }

void Storage::shed(bool as_owner) noexcept {
  const auto evicts = [](const Claim& claim) { return claim.intent != Intent::kRetain; };
  const auto evicts_elsewhere = [&](const Claim& claim) {
    return evicts(claim) && claim.thread != this_thread();
  };
  std::unique_lock held(lock);
  // An eviction may be writing to the user's memory, which is about to be the user's to free.
  const bool borrows = as_owner && !copies.empty() && copies.front()->borrowed;
  while (borrows && !Timeline::inside_function() && any_open(evicts_elsewhere)) {
    held.unlock();
    {
      const HiddenWait waiting;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    held.lock();
  }
  // Otherwise the eviction comes back here when it ends.
  if (open_ != 0 && !any_open(evicts)) keep_only_retained(held);
  const bool last = open_ == 0;
  shedding_ = false;
  held.unlock();
  if (last) delete this;
}

void Storage::keep_only_retained(std::unique_lock<SpinLock>& held) noexcept {
  for (Slot& slot : slots_) {
    if (!slot.unpublished) continue;
    const Stamp stamp = std::exchange(slot, {}).stamp;
    --unpublished_;
    held.unlock();
    stamp.wait_quietly();
    held.lock();
  }
  free_unretained(held);
  if (copies.empty() || !copies.front()->borrowed) return;
  Copy& borrowed = *copies.front();
  held.unlock();
  borrowed.finish_work();
  held.lock();
  free_unretained(held);
}

void Storage::free_unretained(std::unique_lock<SpinLock>& held) noexcept {
  for (std::size_t i = copies.size(); i-- > 0;) {
    if (any_open([&](const Claim& claim) { return claim.copy == copies[i].get(); })) continue;
    std::unique_ptr<Copy> freed = std::move(copies[i]);
    copies.erase(copies.begin() + static_cast<std::ptrdiff_t>(i));
    held.unlock();
    freed.reset();
    held.lock();
    i = copies.size();  // A retain may have ended meanwhile.
  }
}

}  // namespace ferry::detail
