// What a storage does once its last handle has gone, though claims on it may remain.
#include <thread>

#include "ferry/tensor/detail/claims/hidden_wait.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

using Kind = ClaimTable::Kind;

// Open claims keep the storage alive in place of a reference count, which would cost each access
// two more atomic operations.
void Storage::orphan(Storage* storage) noexcept {
  Locked ledger(*storage);
  ledger->orphaned = true;
  const bool idle = ledger->claims.empty();
  const bool sheds = storage->begin_shedding();
  ledger.unlock();
  if (idle) {
    delete storage;
  } else if (sheds) {
    storage->shed(true);
  }
}

Storage::~Storage() {
  ledger_.claims.visit_leftovers(
      [&](ClaimId id) { ledger_.claims[id].leftover.stamp.wait_quietly(); });
  // A thread that is choosing a victim can still look at this ledger, until the last copy has left
  // its device's `Residents`. That is safe: it finds the storage unowned, and does not look at the
  // copies.
  ledger_.copies.clear();
}

bool Storage::begin_shedding() noexcept {
  if (!ledger_.is_unowned() || std::exchange(shedding_, true)) return false;
  ledger_.unowned_in = generation();
  return true;
}

void Storage::shed(bool as_owner) noexcept {
  Locked ledger(*this);
  // The user may free borrowed memory as soon as the last handle or guard has gone. So the thread
  // that ends it waits for any eviction that may be about to write to that memory. A thread that
  // gets here by ending an eviction must not wait, because two such threads could wait for each
  // other.
  const auto is_evicted_by_another_thread = [&] {
    return ledger->claims.find(Kind::kChore, Range{0, size_}, [](const Claim& claim) {
      return !claim.is_this_threads() && !was_lost_in_fork(claim.by.thread);
    });
  };
  while (as_owner && ledger->copies.borrowed() && !Timeline::inside_function() &&
         is_evicted_by_another_thread()) {
    ledger.unlock();
    {
      const HiddenWait waiting;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    ledger.lock();
  }
  // If a chore such as an eviction is open, do nothing yet. `shed` runs again when that claim ends.
  if (!ledger->claims.empty() && ledger->claims.count(Kind::kChore) == 0)
    keep_only_retained(ledger);
  const bool last = ledger->claims.empty();
  shedding_ = false;
  ledger.unlock();
  if (last) delete this;
}

void Storage::keep_only_retained(Locked& ledger) noexcept {
  if (!std::exchange(has_shed_, true)) {
    ledger->claims.visit_leftovers([&](ClaimId id) {
      const Stamp stamp = ledger->claims[id].leftover.stamp;
      ledger->forget_leftover(id);
      ledger.unlock();
      stamp.wait_quietly();
      ledger.lock();
    });
    ledger->copies.put_unused_last();
    free_unused(ledger);
    if (Copy* const borrowed = ledger->copies.borrowed()) {
      ledger.unlock();
      borrowed->finish_work();
      ledger.lock();
    }
  }
  free_unused(ledger);
}

void Storage::free_unused(Locked& ledger) noexcept {
  while (std::unique_ptr<Copy> copy = ledger->copies.take_last_if_unused()) {
    ledger.unlock();
    copy.reset();
    ledger.lock();
  }
}

}  // namespace ferry::detail
