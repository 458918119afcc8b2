#include "ferry/tensor/detail/residency/eviction.h"

#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/residency/departed.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/residency/room_wait.h"
#include "ferry/tensor/detail/state/missing.h"

namespace ferry::detail {
namespace {

/// Holds the claim on a victim. Unless `vacate` succeeds, the destructor makes the copy available
/// to accesses again.
class Reservation {
 public:
  Reservation(Copy& victim, ClaimId claim) noexcept
      : claim_(victim.storage, claim), victim_(&victim) {}
  ~Reservation() {
    if (victim_) Storage::Locked(victim_->storage)->copies.set_evicting(*victim_, false);
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  /// Takes the block from the victim. All its bytes are safe in other copies, provided that `saves`
  /// succeed.
  std::unique_ptr<Block> vacate(const Stamps& saves) {
    Copy& victim = *victim_;
    Storage::Locked ledger(victim.storage);
    ledger->catch_up();
    Stamps work = victim.work();
    Handovers handovers = victim.inherited;
    ledger.unlock();
    std::shared_ptr<Handover> own;
    if (!saves.empty()) {
      own = std::make_shared<Handover>(saves, work, victim.block->memory, victim.extent.size());
      handovers.push_back(own);
    }

    // Nothing can fail from here on.
    victim_ = nullptr;
    victim.residents.remove(victim);
    ledger.lock();
    victim.inherited.clear();
    std::unique_ptr<Block> block = ledger->copies.depart(victim, own);
    const std::unique_ptr<Copy> gone = own ? nullptr : ledger->copies.remove(victim);
    ledger.unlock();
    block->busy = std::move(work);
    block->handovers.swap(handovers);
    return block;
  }

 private:
  ScopedClaim claim_;
  Copy* victim_;
};

/// The transfers from `copy` that other copies still rely on.
Stamps saves_in_flight(Copy& copy) {
  copy.forget_decided_saves();
  return copy.saves;
}

/// What must be done before a copy can go.
struct EvictionPlan {
  /// The saves that are already in flight. They are listed before `unsaved` is worked out, so that
  /// the bytes of a save that fails in between are covered by one list or the other.
  Stamps saves;
  Pieces unsaved;
  /// Unfinished transfers of `unsaved` bytes to or from the victim. Their outcome must be known
  /// before the eviction goes on.
  Stamps undecided;
};

EvictionPlan plan_eviction(Ledger& ledger, Copy& victim) {
  ledger.catch_up();
  if (ledger.is_unowned()) return {};
  const auto is_secure = [](const Cell& cell) { return cell.is_secure(); };
  EvictionPlan plan{saves_in_flight(victim), only_in(ledger, victim, is_secure), {}};
  if (plan.unsaved.empty()) return plan;
  ledger.copies.visit(victim.extent, [&](const Copy& copy) {
    if (!copy.has_memory()) return;
    for (const Footprint& piece : plan.unsaved) {
      copy.cells().all(piece, [&](const Cell& cell) {
        if (cell.is_arriving()) plan.undecided.add(cell.write);
        return true;
      });
    }
  });
  return plan;
}

void await_outcome(const Stamps& transfers) {
  for (const Stamp& transfer : transfers) {
    transfer.host_wait(Need::kOrder);
    transfer.refresh();
  }
}

/// Waits for undecided transfers until it has a plan without any. Empty if the copy cannot be
/// evicted after all.
std::optional<EvictionPlan> decide(Copy& victim, const Requester& requester) {
  for (Storage::Locked ledger(victim.storage);; ledger.lock()) {
    EvictionPlan plan = plan_eviction(*ledger, victim);
    if (plan.undecided.empty()) {
      const bool stuck =
          !plan.unsaved.empty() &&
          (victim.device->is_host() || is_being_written(*ledger, plan.unsaved, requester));
      return stuck ? std::nullopt : std::optional(std::move(plan));
    }
    ledger.unlock();
    await_outcome(plan.undecided);
  }
}

/// Calls `action(copy, claim)` for each pooled copy on `device` that overlaps `bytes`, is `wanted`
/// and can be reserved.
void with_each_reserved(Storage& storage, const Footprint& bytes, const DeviceState& device,
                        const Requester& requester, FunctionRef<bool(const Copy&)> wanted,
                        FunctionRef<void(Copy&, ClaimId)> action) {
  const auto is_candidate = [&](const Copy& copy) {
    return copy.device.get() == &device && copy.kind == Copy::Kind::kPooled && wanted(copy);
  };
  // Another thread may free a copy whenever the lock is released, so each is looked up again.
  Pieces extents;
  Storage::Locked(storage)->copies.visit(bytes, [&](const Copy& copy) {
    if (is_candidate(copy)) extents.push_back(copy.extent);
  });
  for (const Footprint& extent : extents) {
    Storage::Locked ledger(storage);
    Copy* found = nullptr;
    ledger->copies.visit(Range{extent.offset(), extent.offset() + 1}, [&](Copy& copy) {
      if (copy.extent == extent && is_candidate(copy)) found = &copy;
    });
    const std::optional<ClaimId> claim = found ? reserve(*ledger, *found, requester) : std::nullopt;
    ledger.unlock();
    if (claim) action(*found, *claim);
  }
}

void absorb(Copy& window, ClaimId claim, Copy& larger, const Requester& requester) {
  Reservation reservation(window, claim);
  if (find_route(window, larger) == Route::kNone) return;
  Storage::Locked ledger(window.storage);
  if (ledger->is_aliased) return;  // An alias could make the bytes stale while they move.
  Stamps saves = saves_in_flight(window);
  const auto is_there = [](const Cell& cell) { return cell.is_current(); };
  Missing moving(window.cells().select(window.extent, is_there), 1, window.storage.size());
  moving.take(larger.cells(), larger.extent, is_there);
  const Pieces pieces = moving.rest();
  // Merging is not worth a wait. If it would need one, the window stays until its room is needed.
  const auto has_arrived = [](const Cell& cell) { return !cell.is_arriving(); };
  if (!window.cells().all(window.extent, has_arrived) ||
      !larger.cells().all(window.extent, has_arrived) ||
      is_being_written(*ledger, pieces, requester))
    return;
  ledger.unlock();
  if (!pieces.empty()) save(window, larger, pieces, saves);
  larger.device->pool().free(reservation.vacate(saves));
}

void evict_each(Storage& storage, const Footprint& bytes, DeviceState& device,
                const Requester& requester, FunctionRef<bool(const Copy&)> wanted) {
  with_each_reserved(storage, bytes, device, requester, wanted, [&](Copy& copy, ClaimId claim) {
    if (auto block = evict(copy, claim, requester)) device.pool().free(std::move(block));
  });
}

/// The device to which `drop` saves a copy's bytes.
DeviceState& refuge_from(const Copy& victim) {
  if (!victim.device->is_host()) return host_state();
  DeviceState* found = nullptr;
  Storage::Locked(victim.storage)->copies.visit(Range{0, victim.storage.size()}, [&](Copy& copy) {
    if (!found && !copy.device->is_host() && copy.has_memory()) found = copy.device.get();
  });
  if (found) return *found;
  throw Error(ErrorCode::kInvalidArgument,
              "the host has the only copy; discard() it first if it is not needed");
}

/// Unlike an eviction, this waits until the bytes are saved, and throws if they cannot be.
void drop_copy(Copy& victim) {
  Storage& storage = victim.storage;
  for (Storage::Locked ledger(storage);; ledger.lock()) {
    const EvictionPlan plan = plan_eviction(*ledger, victim);
    if (plan.saves.empty() && plan.unsaved.empty()) {
      const std::unique_ptr<Copy> gone = ledger->copies.remove(victim);
      return ledger.unlock();
    }
    const Stamps relays = victim.relays;
    ledger.unlock();
    await_outcome(plan.saves);
    await_outcome(relays);
    await_outcome(plan.undecided);
    if (!plan.saves.empty() || !plan.undecided.empty()) continue;
    DeviceState& device = refuge_from(victim);
    const std::shared_ptr<StreamState> stream = device.default_stream();
    Requester requester{*stream->timeline};
    const Footprint wanted = cover(plan.unsaved, victim.extent);
    Copy& refuge = place(storage, device, wanted, requester).copy;
    fetch(refuge, wanted, plan.unsaved, device.is_host() ? Lead::host() : Lead::nobody(),
          Gaps::kRefuse);
    wait_on_host(refuge, plan.unsaved, {.reads = true, .writes = false});
  }
}

}  // namespace

std::unique_ptr<Block> evict(Copy& victim, ClaimId claim, const Requester& requester) {
  Storage& storage = victim.storage;
  DeviceState& device = *victim.device;
  Reservation reservation(victim, claim);
  const Footprint extent = victim.extent;
  std::unique_ptr<Block> block;
  explaining({"evict", &device}, storage, extent, [&] {
    std::optional<Span> span;
    if (device.observed())
      span.emplace(Activity{Activity::Kind::kEviction, device.name(), victim.block_size}, &device);
    std::optional<EvictionPlan> plan = decide(victim, requester);
    if (!plan) return;
    if (!plan->unsaved.empty() || !plan->saves.empty()) victim.residents.throttle();
    if (!plan->unsaved.empty()) {
      Requester on_host{calling_thread(), requester.request};
      Copy& refuge = place(storage, host_state(), cover(plan->unsaved, extent), on_host).copy;
      save(victim, refuge, plan->unsaved, plan->saves);
    }
    if (!plan->saves.empty()) victim.residents.note_write_back(plan->saves);
    Storage::Locked(storage)->visits.remember(device.id(), extent, victim.last_use);
    block = reservation.vacate(plan->saves);
    device.count_eviction(block->size);
  });
  return block;
}

void evict_around(Storage& storage, const Footprint& bytes, DeviceState& device,
                  std::uint64_t request) {
  evict_each(storage, bytes, device, {calling_thread(), request},
             [&](const Copy& copy) { return copy.block_size > Pool::rounded(bytes.size()); });
}

void evict_frame(const Frame& frame, Storage& storage, DeviceState& device,
                 const Requester& requester) {
  evict_each(storage, frame.extent, device, requester,
             [&](const Copy& copy) { return frame.accepts(copy); });
}

void absorb_into(Copy& larger, const Requester& requester) {
  with_each_reserved(
      larger.storage, larger.extent, *larger.device, requester,
      [&](const Copy& copy) { return &copy != &larger && larger.extent.holds(copy.extent); },
      [&](Copy& window, ClaimId claim) { absorb(window, claim, larger, requester); });
}

void drop(Storage& storage, DeviceState& device, const CallSite& site) {
  const Footprint whole = Range{0, storage.size()};
  const auto pooled_copies = [&] {
    Copies found;
    Storage::Locked(storage)->copies.visit(whole, [&](Copy& copy) {
      const bool pooled = copy.kind == Copy::Kind::kPooled || copy.kind == Copy::Kind::kEvicting;
      if (pooled && copy.device.get() == &device) found.push_back(&copy);
    });
    return found;
  };
  explaining({"drop", &device, &site}, storage, whole, [&] {
    if (!pooled_copies().empty()) {
      with_room(host_state(), [&] {
        const ScopedClaim claim(storage, whole, Intent::kDrop, device);
        for (Copy* const victim : pooled_copies()) drop_copy(*victim);
      });
    }
    finish_departures(storage, device);
  });
}

}  // namespace ferry::detail
