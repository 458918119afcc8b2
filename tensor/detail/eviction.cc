#include "ferry/tensor/detail/eviction.h"

#include "ferry/tensor/detail/fetch.h"
#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/routes.h"

namespace ferry::detail {
namespace {

using Status = Resident::Status;

/// What is current in `victim` alone. Needs the storage's lock.
Ranges sole_ranges(const Copy& victim) {
  Ranges whole{victim.extent};
  Ranges sole = victim.take_current(whole);
  for (const auto& copy : victim.storage.copies) {
    if (copy.get() != &victim && !sole.empty() && copy->extent.overlaps(victim.extent))
      copy->take_current(sole);
  }
  return sole;
}

/// Saving bytes that a guard is writing elsewhere could overwrite its work. This thread's own
/// request is safe until it has its memory. Needs the storage's lock.
bool being_written(const Storage& storage, const Ranges& ranges) {
  bool found = false;
  storage.visit_claims([&](const Claim& claim) {
    if (!claim.writes() ||
        (claim.thread == this_thread() && !claim.copy && !claim.device->is_host()))
      return;
    found |= std::ranges::any_of(ranges, [&](Range range) { return range.overlaps(claim.range); });
  });
  return found;
}

Status status_locked(Copy& copy) {
  Storage& storage = copy.storage;
  if (copy.borrowed) return Status::kInUse;
  if (storage.unowned()) {
    // It is about to be freed, unless it is retained or that waits for this thread.
    bool lasts = false;
    storage.visit_claims([&](const Claim& claim) {
      lasts |= claim.intent == Intent::kRetain
                   ? claim.copy == &copy
                   : claim.intent == Intent::kDrop && claim.thread == this_thread();
    });
    return lasts ? Status::kInUse : Status::kPassing;
  }
  storage.catch_up();
  Status status = Status::kClean;
  storage.visit_claims([&](const Claim& claim) {
    if (!claim.range.overlaps(copy.extent)) return;
    const bool may_choose_it =
        !claim.copy && claim.device == copy.device.get() && copy.extent.contains(claim.range);
    if (claim.intent == Intent::kFetch || claim.intent == Intent::kDrop || !claim.device) {
      // A clone, which names no device, may itself be waiting for room.
      const bool lasts = claim.thread == this_thread() || (!claim.device && !claim.writes());
      status = std::max(status, lasts ? Status::kInUse : Status::kPassing);
    } else if (claim.copy == &copy || may_choose_it) {
      status = Status::kInUse;
    }
  });
  if (status != Status::kClean) return status;
  const Ranges sole = sole_ranges(copy);
  if (!sole.empty() && (copy.device->is_host() || being_written(storage, sole)))
    return Status::kInUse;
  return copy.awaited ? Status::kAwaited : sole.empty() ? Status::kClean : Status::kDirty;
}

/// What is current in `victim` alone, once the transfers that may yet fail have ended.
Ranges held_only_by(Copy& victim) {
  Storage& storage = victim.storage;
  Stamps in_flight;
  std::unique_lock held(storage.lock);
  victim.forget_failed_fetches(victim.extent);
  Ranges whole{victim.extent};
  const Ranges current = victim.take_current(whole);
  for (const auto& copy : storage.copies) {
    if (copy.get() == &victim) continue;
    for (const Range range : current) {
      copy->cells.visit(range, [&](Range, const Cell& cell) {
        if (cell.current && cell.fetched) in_flight.add(cell.write);
      });
    }
  }
  held.unlock();
  for (const Stamp& stamp : in_flight) stamp.host_wait(Need::kOrder);
  held.lock();
  for (const auto& copy : storage.copies) copy->forget_failed_fetches(victim.extent);
  return sole_ranges(victim);
}

DeviceState& refuge_from(const Copy& victim) {
  if (!victim.device->is_host()) return host_state();
  const std::lock_guard held(victim.storage.lock);
  for (const auto& copy : victim.storage.copies) {
    if (!copy->device->is_host()) return *copy->device;
  }
  throw Error(ErrorCode::kInvalidArgument,
              "the host has the only copy; discard() it first if it is not needed");
}

void save(Copy& victim, const Ranges& sole) {
  if (sole.empty()) return;
  Storage& storage = victim.storage;
  DeviceState& device = refuge_from(victim);
  Timeline& caller = calling_thread();
  Copy& refuge = storage.ensure_copy(device, hull(sole), default_timeline(device));
  fetch(storage, refuge, sole, device.is_host() ? &caller : nullptr, Gaps::kRefuse);
  Dependencies saved;
  {
    const std::lock_guard held(storage.lock);
    for (const Range range : sole) saved.add(refuge, range, caller, true, false);
  }
  saved.enqueue_on(caller);
}

void wait_for_work(const Copy& copy, const Ranges& ranges, bool readers_too) {
  Dependencies work;
  {
    const std::lock_guard held(copy.storage.lock);
    for (const Range range : ranges) work.add(copy, range, calling_thread(), false, readers_too);
  }
  for (const Stamp& stamp : work.order) stamp.host_wait(Need::kOrder);
}

/// Bytes whose write has failed have no value to save, and must not hold their memory for ever. The
/// host's copy takes the failure in their place, for whoever reads them. Returns the other bytes.
Ranges hand_on_failures(Copy& victim, const Ranges& ended) {
  Storage& storage = victim.storage;
  Ranges sound;
  std::vector<std::pair<Range, Stamp>> failed;
  std::unique_lock held(storage.lock);
  for (const Range range : ended) {
    victim.cells.visit(range, [&](Range piece, const Cell& cell) {
      if (!cell.current) return;  // Overwritten elsewhere during the wait.
      if (cell.write.poll() != Progress::kFailed) return append(sound, piece);
      failed.emplace_back(piece, cell.write);
    });
  }
  held.unlock();
  for (const auto& [range, write] : failed) {
    Copy& refuge = storage.ensure_copy(host_state(), range, calling_thread());
    wait_for_work(refuge, {range}, true);
    const std::lock_guard noting(storage.lock);
    note_write(refuge, range, *write.timeline, write.seq, Write::kNew);
  }
  return sound;
}

bool evict(Copy& victim, Storage::ClaimId id) {
  Storage& storage = victim.storage;
  const ScopedClaim claim(storage, id);
  const std::shared_ptr<DeviceState> device = victim.device;
  const std::size_t bytes = victim.bytes;
  bool evicted = false;
  explaining("evict", storage, victim.extent, device.get(), nullptr, [&] {
    std::optional<Span> span;
    if (device->observed())
      span.emplace(Activity{Activity::Kind::kEviction, device->name(), bytes}, device.get());
    Ranges sole = held_only_by(victim);
    wait_for_work(victim, sole, false);
    {
      const std::lock_guard held(storage.lock);
      if (storage.unowned()) sole.clear();
      if (!sole.empty() && (device->is_host() || being_written(storage, sole))) return;
      storage.visits.remember(*device, victim.extent, victim.last_use);
    }
    save(victim, hand_on_failures(victim, sole));
    storage.remove(victim);
    evicted = true;
  });
  if (evicted) device->count_eviction(bytes);
  return evicted;
}

std::function<bool()> begin_eviction_locked(Copy& copy) {
  if (status_locked(copy) > Status::kAwaited) return nullptr;
  const Storage::ClaimId id =
      copy.storage.add_claim({copy.extent, Intent::kDrop, copy.device.get()});
  return [&copy, id] { return evict(copy, id); };  // Small enough not to allocate.
}

}  // namespace

Status eviction_status(Copy& copy) {
  const std::lock_guard held(copy.storage.lock);
  return status_locked(copy);
}

std::function<bool()> begin_eviction(Copy& copy) {
  const std::lock_guard held(copy.storage.lock);
  return begin_eviction_locked(copy);
}

void evict_unused(Storage& storage, const DeviceState& device) {
  for (std::size_t i = 0;;) {
    std::unique_lock held(storage.lock);
    if (i >= storage.copies.size()) return;
    Copy& copy = *storage.copies[i];
    const std::function<bool()> evict =
        copy.device.get() == &device ? begin_eviction_locked(copy) : nullptr;
    held.unlock();
    if (!evict || !evict()) ++i;
  }
}

void drop(Storage& storage, const DeviceState& device, const CallSite& site) {
  const auto next_victim = [&]() -> Copy* {
    const std::lock_guard held(storage.lock);
    for (const auto& copy : storage.copies) {
      if (copy->device.get() == &device && !copy->borrowed) return copy.get();
    }
    return nullptr;
  };
  if (!next_victim()) return;
  const Range whole{0, storage.size()};
  explaining("drop", storage, whole, &device, &site, [&] {
    const ScopedClaim claim(storage, {whole, Intent::kDrop, &device});
    while (Copy* victim = next_victim()) {
      save(*victim, held_only_by(*victim));
      storage.remove(*victim);
    }
  });
}

}  // namespace ferry::detail
