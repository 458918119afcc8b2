#include "ferry/tensor/detail/housekeeping.h"

#include "ferry/tensor/detail/fetch.h"
#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/routes.h"
#include "ferry/tensor/detail/transfer.h"

namespace ferry::detail {

void prefetch(const View& view, const Place& place) {
  explaining("prefetch", view.storage, view.range, &place.device, &place.site, [&] {
    const ScopedClaim claim(view.storage, {view.range, Intent::kRead, &place.device});
    Copy& copy = view.storage.ensure_copy(place.device, view.range, place.timeline);
    {
      const std::lock_guard held(view.storage.lock);
      copy.forget_failed_fetches(view.range);
      copy.use();
      copy.awaited = true;
    }
    fetch(view.storage, copy, {view.range}, nullptr, Gaps::kSkip);
  });
}

void write_back(const View& view, const CallSite& site) {
  Storage& storage = view.storage;
  std::unique_lock held(storage.lock);
  if (storage.copies.empty() || !storage.copies.front()->borrowed) return;
  Copy& home = *storage.copies.front();
  held.unlock();
  explaining("write back", storage, view.range, home.device.get(), &site, [&] {
    const ScopedClaim claim(storage, {view.range, Intent::kRead, home.device.get()});
    Timeline& caller = calling_thread();
    {
      const std::lock_guard looking(storage.lock);
      home.forget_failed_fetches(view.range);
    }
    fetch(storage, home, {view.range}, &caller, Gaps::kSkip);
    Dependencies work;
    {
      const std::lock_guard looking(storage.lock);
      work.add(home, view.range, caller, true, true);
    }
    work.enqueue_on(caller);
  });
}

void discard(const View& view) {
  view.storage.require_writable();
  explaining("discard", view.storage, view.range, nullptr, nullptr, [&] {
    const ScopedClaim claim(view.storage, {view.range, Intent::kWriteOnly});
    const std::lock_guard held(view.storage.lock);
    for (const auto& copy : view.storage.copies) note_stale(*copy, view.range);
  });
}

bool is_current(const View& view, const DeviceState& device) {
  const std::lock_guard held(view.storage.lock);
  view.storage.catch_up();
  Ranges missing{view.range};
  for (const auto& copy : view.storage.copies) {
    if (copy->device.get() != &device) continue;
    for (const Range range : copy->take_current(missing)) {
      if (!copy->cells.all(range,
                           [](const Cell& cell) { return cell.write.poll() != Progress::kFailed; }))
        return false;
    }
  }
  return missing.empty();
}

void clone_into(const View& view, Storage& fresh, const CallSite& site) {
  Storage& storage = view.storage;
  explaining("clone", storage, view.range, nullptr, &site, [&] {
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
    for (auto& part : parts) {
      Copy* const source = part.first;
      Ranges& ranges = part.second;
      if (ranges.empty()) continue;
      for (Range& range : ranges)
        range = {range.begin - view.range.begin, range.end - view.range.begin};
      const auto copy_to = [&](DeviceState& device) {
        const ScopedClaim keeping_target(fresh, {hull(ranges), Intent::kFetch});
        Timeline& stream = default_timeline(device);
        Copy& target = fresh.ensure_copy(device, hull(ranges), stream);
        transfer({storage, *source, view.range.begin}, {fresh, target}, ranges,
                 device.is_host() ? &stream : nullptr);
      };
      try {
        copy_to(find_route(*source, *source) == Route::kNone ? host_state() : *source->device);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kOutOfMemory) throw;
        copy_to(host_state());
      }
    }
  });
}

}  // namespace ferry::detail
