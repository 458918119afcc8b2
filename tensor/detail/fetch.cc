#include "ferry/tensor/detail/fetch.h"

#include "ferry/tensor/detail/routes.h"
#include "ferry/tensor/detail/transfer.h"

namespace ferry::detail {
namespace {

enum class Cost { kSameDevice, kPeer, kHostLink, kDetour };

struct Leg {
  Copy* source;
  Cost cost = Cost::kDetour;
  Ranges ranges;
};

[[noreturn]] void throw_uninitialised(Range range) {
  throw Error(ErrorCode::kUninitialized, "bytes [" + std::to_string(range.begin) + ", " +
                                             std::to_string(range.end) +
                                             ") were never written, or were discarded");
}

Cost cost_of(const Copy& source, const Copy& target) {
  const bool host_link = source.device->is_host() || target.device->is_host();
  if (find_route(source, target) == Route::kNone) return Cost::kDetour;
  if (source.device == target.device) return Cost::kSameDevice;
  return host_link ? Cost::kHostLink : Cost::kPeer;
}

std::vector<Leg> plan(Storage& storage, Copy& target, Ranges missing, Gaps gaps) {
  std::vector<Leg> legs;
  {
    const std::lock_guard held(storage.lock);
    missing = target.stale(missing);
    if (missing.empty()) return legs;
    for (const auto& copy : storage.copies) {
      if (copy.get() == &target) continue;
      copy->forget_failed_fetches(hull(missing));
      if (!copy->cells.all(hull(missing), [](const Cell& cell) { return !cell.current; })) {
        legs.push_back({copy.get()});
      }
    }
  }
  for (Leg& leg : legs) leg.cost = cost_of(*leg.source, target);
  if (legs.size() > 1) std::ranges::stable_sort(legs, {}, &Leg::cost);
  {
    const std::lock_guard held(storage.lock);
    for (Leg& leg : legs) leg.ranges = leg.source->take_current(missing);
  }
  if (!missing.empty() && gaps == Gaps::kRefuse) throw_uninitialised(missing.front());
  std::erase_if(legs, [](const Leg& leg) { return leg.ranges.empty(); });
  return legs;
}

/// The host's copy becomes current on the way, which a later reader there gets for nothing. Going
/// in chunks lets the second leg of one run beside the first leg of the next.
void detour(Storage& storage, Copy& target, const Ranges& ranges, Timeline* preferred) {
  constexpr std::size_t kChunks = 16;
  constexpr std::size_t kLeastChunk = std::size_t{4} << 20;
  Copy& stop = storage.ensure_copy(host_state(), hull(ranges), calling_thread());
  const std::vector<Ranges> chunks =
      cut(ranges, std::max(total_size(ranges) / kChunks + 1, kLeastChunk));
  for (const Ranges& chunk : chunks) {
    fetch(storage, stop, chunk, nullptr, Gaps::kRefuse);
    transfer({storage, stop}, {storage, target}, chunk, preferred);
  }
}

}  // namespace

void fetch(Storage& storage, Copy& target, Ranges wanted, Timeline* preferred, Gaps gaps) {
  const ScopedClaim claim(storage, {hull(wanted), Intent::kFetch, target.device.get()});
  for (const Leg& leg : plan(storage, target, std::move(wanted), gaps)) {
    const bool host_link = leg.source->device->is_host() || target.device->is_host();
    if (leg.cost == Cost::kDetour && !host_link) {
      detour(storage, target, leg.ranges, preferred);
    } else {
      transfer({storage, *leg.source}, {storage, target}, leg.ranges, preferred);
    }
  }
}

void require_initialised(const Storage& storage, Range range) {
  Ranges missing{range};
  for (const auto& copy : storage.copies) copy->take_current(missing);
  if (!missing.empty()) throw_uninitialised(missing.front());
}

}  // namespace ferry::detail
