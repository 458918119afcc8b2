#include "ferry/tensor/detail/housekeeping.h"

#include "ferry/tensor/detail/fetch.h"
#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/routes.h"
#include "ferry/tensor/detail/transfer.h"

namespace ferry::detail {
namespace {

Timeline& default_timeline(DeviceState& device) { return *device.default_stream().timeline; }

/// What is current in `victim` alone, once the transfers that may yet fail have ended.
Ranges held_only_by(Storage& storage, Copy& victim) {
  Stamps in_flight;
  std::unique_lock held(storage.lock);
  victim.forget_failed_fetches(victim.extent);
  Ranges whole{victim.extent};
  Ranges sole = victim.take_current(whole);
  for (const auto& copy : storage.copies) {
    if (copy.get() == &victim) continue;
    for (const Range range : sole) {
      copy->cells.visit(range, [&](Range, const Cell& cell) {
        if (cell.current && cell.fetched) in_flight.add(cell.write);
      });
    }
  }
  held.unlock();
  for (const Stamp& stamp : in_flight) stamp.host_wait(Need::kOrder);
  held.lock();
  for (const auto& copy : storage.copies) {
    if (copy.get() == &victim) continue;
    copy->forget_failed_fetches(victim.extent);
    copy->take_current(sole);
  }
  return sole;
}

DeviceState& refuge_from(Storage& storage, const DeviceState& device) {
  if (!device.is_host()) return host_state();
  const std::lock_guard held(storage.lock);
  for (const auto& copy : storage.copies) {
    if (!copy->device->is_host()) return *copy->device;
  }
  throw Error(ErrorCode::kInvalidArgument,
              "the host has the only copy; discard() it first if it is not needed");
}

void save(Storage& storage, Copy& victim) {
  const Ranges sole = held_only_by(storage, victim);
  if (sole.empty()) return;
  DeviceState& device = refuge_from(storage, *victim.device);
  Copy& refuge = storage.ensure_copy(device, hull(sole), default_timeline(device));
  fetch(storage, refuge, sole, nullptr, Gaps::kRefuse);
  Timeline& caller = default_timeline(host_state());
  Dependencies saved;
  {
    const std::lock_guard held(storage.lock);
    for (const Range range : sole) saved.add(refuge, range, caller, true, false);
  }
  saved.enqueue_on(caller);
}

}  // namespace

void prefetch(const View& view, const Place& place) {
  explaining("prefetch", view.storage, view.range, &place.device, [&] {
    const ScopedClaim claim(view.storage, {view.range, Intent::kRead, &place.device});
    Copy& copy = view.storage.ensure_copy(place.device, view.range, place.timeline);
    {
      const std::lock_guard held(view.storage.lock);
      copy.forget_failed_fetches(view.range);
    }
    fetch(view.storage, copy, {view.range}, nullptr, Gaps::kSkip);
  });
}

void drop(const View& view, DeviceState& device) {
  Storage& storage = view.storage;
  const Range whole{0, storage.size()};
  std::unique_lock held(storage.lock);
  if (!storage.find_copy(device, whole)) return;
  held.unlock();
  explaining("drop", storage, whole, &device, [&] {
    std::unique_ptr<Copy> freed;
    const ScopedClaim claim(storage, {whole, Intent::kDrop, &device});
    held.lock();
    Copy* victim = storage.find_copy(device, whole);
    held.unlock();
    if (!victim) return;
    save(storage, *victim);
    const std::lock_guard removing(storage.lock);
    storage.catch_up();
    const auto it = std::ranges::find(storage.copies, victim, &std::unique_ptr<Copy>::get);
    freed = std::move(*it);
    storage.copies.erase(it);
  });
}

void discard(const View& view) {
  explaining("discard", view.storage, view.range, nullptr, [&] {
    const ScopedClaim claim(view.storage, {view.range, Intent::kWriteOnly});
    const std::lock_guard held(view.storage.lock);
    for (const auto& copy : view.storage.copies) note_stale(*copy, view.range);
  });
}

bool is_current(const View& view, const DeviceState& device) {
  const std::lock_guard held(view.storage.lock);
  view.storage.catch_up();
  const Copy* copy = view.storage.find_copy(device, view.range);
  return copy && copy->cells.all(view.range, [](const Cell& cell) {
    return cell.current && cell.write.poll() != Progress::kFailed;
  });
}

void clone_into(const View& view, Storage& fresh) {
  Storage& storage = view.storage;
  explaining("clone", storage, view.range, nullptr, [&] {
    const ScopedClaim reading(storage, {view.range, Intent::kRead});
    const ScopedClaim keeping_sources(storage, {view.range, Intent::kFetch});
    std::vector<std::pair<Copy*, Ranges>> parts;
    {
      const std::lock_guard held(storage.lock);
      for (const auto& copy : storage.copies) {
        // The device that was used last is likeliest to use the clone.
        const bool first = copy->device.get() == storage.last_device;
        parts.emplace(first ? parts.begin() : parts.end(), copy.get(), Ranges{});
      }
      Ranges left{view.range};
      for (auto& [copy, ranges] : parts) {
        copy->forget_failed_fetches(view.range);
        ranges = copy->take_current(left);
      }
    }
    for (auto& [source, ranges] : parts) {
      if (ranges.empty()) continue;
      for (Range& range : ranges)
        range = {range.begin - view.range.begin, range.end - view.range.begin};
      DeviceState& device =
          find_route(*source, *source) == Route::kNone ? host_state() : *source->device;
      Timeline& stream = default_timeline(device);
      Copy& target = fresh.ensure_copy(device, hull(ranges), stream);
      transfer({storage, *source, view.range.begin}, {fresh, target}, ranges,
               device.is_host() ? &stream : nullptr);
    }
  });
}

}  // namespace ferry::detail
