#include "ferry/tensor/detail/housekeeping.h"

#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/residency/eviction.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/residency/room_wait.h"
#include "ferry/tensor/detail/state/missing.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry::detail {

void prefetch(const Elements& elements, const Place& place) {
  Storage& storage = elements.storage;
  const Footprint& bytes = elements.bytes;
  const auto attempt = [&] {
    const ScopedClaim claim(storage, bytes, Intent::kRead, place.device);
    catch_up_with_aliases(storage, claim.id());
    Requester requester{.stream = place.timeline, .is_prefetch = true};
    const auto [copy, has_siblings] =
        detail::place(storage, place.device, bytes, requester, claim.id());
    if (has_siblings) absorb_into(copy, requester);
    {
      const Storage::Locked ledger(storage);
      copy.last_use.store(copy.residents.now(), std::memory_order_relaxed);
      copy.awaited = true;
    }
    fetch(copy, bytes, {&bytes, 1}, Lead::nobody(), Gaps::kSkip);
  };
  explaining({"prefetch", &place.device, &place.site}, storage, bytes,
             [&] { with_room(place.device, attempt); });
}

void write_back(const Elements& elements, const CallSite& site) {
  Storage& storage = elements.storage;
  const Footprint& bytes = elements.bytes;
  Copy* const home = Storage::Locked(storage)->copies.borrowed();
  if (!home) return;
  const auto attempt = [&] {
    const ScopedClaim claim(storage, bytes, Intent::kRead, *home->device);
    catch_up_with_aliases(storage, claim.id());
    fetch(*home, bytes, {&bytes, 1}, Lead::host(), Gaps::kSkip);
    wait_on_host(*home, {&bytes, 1}, {.reads = true, .writes = true});
  };
  explaining({"write back", home->device.get(), &site}, storage, bytes,
             [&] { with_room(host_state(), attempt); });
}

void discard(const Elements& elements) {
  Storage& storage = elements.storage;
  const Footprint& bytes = elements.bytes;
  storage.require_writable();
  explaining({"discard"}, storage, bytes, [&] {
    const ScopedClaim claim(storage, bytes, Intent::kDiscard, host_state());
    Storage::Locked(storage)->copies.make_stale(bytes);
  });
}

void discard_unless_moving(Storage& storage, const Footprint& bytes) {
  const Storage::Locked ledger(storage);
  ledger->catch_up();
  if (ledger->claims.find(ClaimTable::Kind::kChore, bytes, [](const Claim&) { return true; }))
    return;
  ledger->copies.make_stale(bytes);
}

bool is_current(const Elements& elements, const DeviceState& device) {
  // Backends must not be queried under the storage's lock. So the first pass collects the work that
  // the answer depends on, the backends are asked whether it failed, and the second pass decides.
  for (bool has_asked = false;; has_asked = true) {
    Stamps work;
    {
      const Storage::Locked ledger(elements.storage);
      ledger->catch_up();
      Copies copies;
      ledger->copies.visit(elements.bytes, [&](Copy& copy) {
        if (copy.device.get() == &device && copy.has_memory()) copies.push_back(&copy);
      });
      Missing missing({elements.bytes}, copies.size(), elements.storage.size());
      for (const Copy* copy : copies) {
        missing.take(copy->cells(), copy->extent, [&](const Cell& cell) {
          if (!cell.is_current() || cell.write.failed() || cell.producer.failed()) return false;
          work.add(cell.write);
          work.add(cell.producer);
          return true;
        });
      }
      if (!missing.empty() || has_asked || work.empty()) return missing.empty();
    }
    for (const Stamp& stamp : work) stamp.refresh();
  }
}

}  // namespace ferry::detail
