#include "ferry/tensor/detail/prepare.h"

#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/residency/departed.h"
#include "ferry/tensor/detail/residency/eviction.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/sharing.h"
#include "ferry/tensor/detail/wraps/aliases.h"

namespace ferry::detail {
namespace {

/// What one operand still needs in its copy.
struct AccessPlan {
  bool fetches = false;
  Dependencies waits;
  /// Unfinished transfers that the plan relies on. If one has failed, its bytes must be fetched
  /// again.
  Stamps arriving;
};

/// `has_fetched` says that this access has already fetched once. A transfer that has failed is then
/// not tried again: the stream waits for it, and so fails too.
AccessPlan plan_access(const Copy& copy, const Footprint& bytes, Use use, const Timeline& stream,
                       bool has_fetched) {
  AccessPlan plan;
  plan.fetches = !copy.cells().all(bytes, [&](const Cell& cell) {
    if (use.reads && (has_fetched ? cell.content == Content::kStale : !cell.is_current()))
      return false;
    if (use.reads && !has_fetched && cell.is_arriving()) plan.arriving.add(cell.write);
    plan.waits.add(cell, use, stream);
    return true;
  });
  return plan;
}

/// Binds the lease's claim to a copy that holds `shared`, and allocates one if need be. `shared` is
/// the operand's bytes, or those of its `Group`. Releases the ledger's lock meanwhile.
Copy& find_memory(Storage::Locked& ledger, const Place& place, const Elements& elements,
                  const Footprint& shared, Use use, const Lease& lease, Requester& requester) {
  Storage& storage = elements.storage;
  if (use.reads) require_initialised(*ledger, elements.bytes, storage.size());
  ledger.unlock();
  const Placed placed = [&] {
    try {
      return detail::place(storage, place.device, shared, requester, lease.claim);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || shared == elements.bytes) throw;
      throw Error(error.code(), "with the operands that it overlaps, it needs one block for " +
                                    to_string(shared) + ": " + error.what());
    }
  }();
  if (placed.has_siblings) absorb_into(placed.copy, requester);
  ledger.lock();
  return placed.copy;
}

/// Plans and executes until the operand has memory, is current there, and is ordered on the stream.
void make_ready(const Place& place, const Elements& elements, Use use, Group* group, Lease& lease,
                Requester& requester) {
  const Footprint& bytes = elements.bytes;
  Storage::Locked ledger(elements.storage);
  ledger->catch_up();
  if (group && group->copy) ledger->bind(lease.claim, *group->copy);
  Copy* const bound = ledger->claims[lease.claim].claim.copy;
  Copy& copy = bound ? *bound
                     : find_memory(ledger, place, elements, group ? group->bytes : bytes, use,
                                   lease, requester);
  if (group) group->copy = &copy;

  for (bool has_fetched = false;; ledger.lock()) {
    ledger->catch_up();
    AccessPlan plan = plan_access(copy, bytes, use, place.timeline, has_fetched);
    if (plan.fetches) {
      // On a full device, a large upload goes on a stream of the core's, so that it overlaps the
      // earlier work on this stream.
      const bool goes_beside = copy.residents.streams(bytes.size());
      if (goes_beside) copy.start_streaming();
      // If another storage wraps this memory, a guard on that storage may end at any time and make
      // these bytes stale again.
      const bool is_aliased = ledger->is_aliased;
      ledger.unlock();
      place.timeline.check();
      if (is_aliased && has_fetched) catch_up_with_aliases(elements.storage, lease.claim);
      fetch(copy, bytes, {&bytes, 1}, goes_beside ? Lead::nobody() : Lead::of(place.timeline),
            is_aliased ? Gaps::kSkip : Gaps::kRefuse);
      has_fetched = true;
      continue;
    }
    if (!plan.waits.empty()) ledger->crossings.crossed();
    ledger->claims[lease.claim].ready = {ledger->copies.version(), place.timeline.id()};
    attach(*ledger, lease, copy, copy.position(bytes.offset()), place.timeline);
    const bool has_inherited = use.writes && !copy.inherited.empty();
    ledger.unlock();
    if (!plan.arriving.empty() && any_has_failed(plan.arriving)) continue;
    if (has_inherited) wait_for({inherited_saves(copy), {}}, place.timeline);
    if (use.writes) add_work_of_aliases(copy, {&bytes, 1}, plan.waits.order);
    return wait_for(plan.waits, place.timeline);
  }
}

/// Call this before preparing any operand. Catching one operand up may enqueue work on another, and
/// the stream must wait for that work too.
void catch_up_with_all_aliases(const Place& place, std::span<const Operand> operands,
                               std::span<Lease* const> leases) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!leases[i]->storage || leases[i]->copy || !leases[i]->storage->is_borrowed()) continue;
    const Elements elements(*operands[i].handle);
    explaining(doing(place, operands[i].mode), elements.storage, elements.bytes,
               [&] { catch_up_with_aliases(elements.storage, leases[i]->claim); });
  }
}

bool is_off_its_anchor(const Place& place, const Operand& operand, const Frame& frame) {
  if (!frame.anchor) return false;
  const Storage::Locked ledger(Elements::storage_of(*operand.handle));
  const Copy* const found = ledger->copies.find(place.device, frame.extent);
  return found && !frame.accepts(*found) && frame.extent.holds(found->extent);
}

}  // namespace

bool try_only_waiting(const Place& place, Mode mode, Lease& lease) {
  Timeline& stream = place.timeline;
  if (stream.is_inline() || place.device.observed()) return false;
  const Use use = use_of(mode);
  Storage::Locked ledger(*lease.storage);
  ClaimTable::Slot& slot = ledger->claims[lease.claim];
  Copy* const copy = slot.claim.copy;
  if (!copy || copy->is_window || !copy->inherited.empty() || ledger->leftovers != 0 ||
      ledger->is_aliased)
    return false;
  const Cell* const cell = copy->cells().uniform(slot.claim.bytes.hull());
  if (!cell || cell->content != Content::kHeld) return false;
  Dependencies waits;
  waits.add(*cell, use, stream);
  // Waiting for a failed stream would throw. Leave that to the slow path, whose error names the
  // tensor.
  if (std::ranges::any_of(waits.data, [](const Stamp& stamp) { return stamp.timeline->failed(); }))
    return false;
  ledger->crossings.crossed();
  slot.ready = {ledger->copies.version(), stream.id()};
  attach(*ledger, lease, *copy, slot.claim.bytes.offset(), stream);
  ledger.unlock();
  wait_for(waits, stream);
  return true;
}

void prepare_all(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases, Requester requester) {
  catch_up_with_all_aliases(place, operands, leases);
  Sharing sharing(operands);
  // A member may be bound to a window that is too small for its group. Unbind it, so that the
  // window can be evicted to make room for the group's copy.
  for (std::size_t i = 0; !sharing.empty() && i < operands.size(); ++i) {
    const Group* const group = sharing.group_of(i);
    if (!group) continue;
    const Storage::Locked ledger(*leases[i]->storage);
    const Copy* const bound = ledger->claims[leases[i]->claim].claim.copy;
    if (bound && !bound->extent.holds(group->bytes)) ledger->unbind(leases[i]->claim);
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Lease& lease = *leases[i];
    Group* const group = sharing.group_of(i);
    if (!lease.storage || (lease.copy && !group)) continue;
    const Elements elements(*operands[i].handle);
    explaining(doing(place, operands[i].mode), elements.storage, elements.bytes, [&] {
      make_ready(place, elements, use_of(operands[i].mode), group, lease, requester);
    });
  }
}

void prepare_in_frames(const Place& place, std::span<const Operand> operands,
                       std::span<Lease* const> leases, std::span<const Frame* const> frames,
                       Requester requester) {
  // Unbind each copy that its frame does not accept, so that it can be evicted to make room for the
  // right one.
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Lease& lease = *leases[i];
    const Storage::Locked ledger(*lease.storage);
    const Copy* const bound = ledger->claims[lease.claim].claim.copy;
    if (!bound || frames[i]->accepts(*bound)) continue;
    ledger->unbind(lease.claim);
    lease.copy = nullptr;
  }
  catch_up_with_all_aliases(place, operands, leases);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Lease& lease = *leases[i];
    Group group{.copy = i != 0 && frames[i - 1] == frames[i] ? leases[i - 1]->copy : nullptr};
    if (lease.copy && (!group.copy || group.copy == lease.copy)) continue;
    const Elements elements(*operands[i].handle);
    const Use use = use_of(operands[i].mode);
    explaining(doing(place, operands[i].mode), elements.storage, elements.bytes, [&] {
      if (!group.copy) {
        const Placed placed =
            place_in(*frames[i], elements.storage, place.device, requester, lease.claim);
        if (placed.has_siblings) absorb_into(placed.copy, requester);
      }
      make_ready(place, elements, use, &group, lease, requester);
    });
  }
}

bool any_is_off_its_anchor(const Place& place, std::span<const Operand> operands,
                           std::span<const Frame* const> frames) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (is_off_its_anchor(place, operands[i], *frames[i])) return true;
  }
  return false;
}

void move_to_anchors(const Place& place, std::span<const Operand> operands,
                     std::span<const Frame* const> frames) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!is_off_its_anchor(place, operands[i], *frames[i])) continue;
    const Elements elements(*operands[i].handle);
    explaining(doing(place, operands[i].mode), elements.storage, elements.bytes, [&] {
      const ScopedClaim claim(elements.storage, elements.bytes, Intent::kRead, place.device);
      Requester requester{place.timeline};
      Copy& anchored =
          place_in(*frames[i], elements.storage, place.device, requester, claim.id()).copy;
      requester.has_refuge = true;
      absorb_into(anchored, requester);
    });
  }
}

void evict_around_operands(const Place& place, std::span<const Operand> operands,
                           std::span<const Frame* const> frames, std::uint64_t request) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].handle->size_bytes() == 0) continue;
    const Elements elements(*operands[i].handle);
    const Range hull = elements.bytes.hull();
    const Cause cause(elements.storage.name(), hull.begin, hull.end, &place.site);
    evict_around(elements.storage, frames.empty() ? elements.bytes : frames[i]->extent,
                 place.device, request);
  }
}

bool could_be_more_frugal(std::span<Lease* const> leases) {
  return std::ranges::any_of(leases, [](const Lease* lease) {
    if (!lease->storage) return false;
    const Storage::Locked ledger(*lease->storage);
    const Copy* const bound = ledger->claims[lease->claim].claim.copy;
    return lease->bytes != lease->storage->size() ||
           (bound && bound->block_size > Pool::rounded(lease->bytes));
  });
}

}  // namespace ferry::detail
