#include "ferry/tensor/detail/acquire.h"

#include "ferry/tensor/detail/claims/waiting.h"
#include "ferry/tensor/detail/movement/fetch.h"
#include "ferry/tensor/detail/movement/plan.h"
#include "ferry/tensor/detail/residency/departed.h"
#include "ferry/tensor/detail/residency/eviction.h"
#include "ferry/tensor/detail/residency/placement.h"
#include "ferry/tensor/detail/sharing.h"

namespace ferry::detail {
namespace {

constexpr Use use_of(Mode mode) { return {mode != Mode::kWriteOnly, mode != Mode::kRead}; }

constexpr Intent intent_of(Mode mode) {
  return mode == Mode::kRead        ? Intent::kRead
         : mode == Mode::kReadWrite ? Intent::kReadWrite
                                    : Intent::kWriteOnly;
}

Doing doing(const Place& place, Mode mode) {
  const char* const verb = mode == Mode::kRead        ? "read"
                           : mode == Mode::kWriteOnly ? "write"
                                                      : "update";
  return {verb, &place.device, &place.site};
}

/// Gives the lease its memory, in the copy that its claim is bound to.
[[gnu::always_inline]] inline void attach(Ledger& ledger, Lease& lease,
                                          const Claim& claim) noexcept {
  Copy& copy = *claim.copy;
  if (!lease.copy && !lease.timeline->is_inline()) lease.records = ledger.crossings.accessed();
  if (copy.streaming != 0) {
    --copy.streaming;
    lease.records = !lease.timeline->is_inline();
  }
  copy.last_use.store(copy.residents.now(), std::memory_order_relaxed);
  copy.awaited = false;
  ledger.last_device = claim.device;
  lease.copy = &copy;
  lease.in_window = copy.extent.width() != copy.storage.size();
  lease.memory = &copy.block->memory;
  lease.offset = copy.position(claim.bytes.offset());
  if (copy.block->address) lease.data = static_cast<std::byte*>(copy.block->address) + lease.offset;
}

/// The plan of the hot path: whether the claim needs no transfer and no wait, and whether the cells
/// show its work already.
[[gnu::always_inline]] inline ClaimTable::Readiness readiness(const Ledger& ledger,
                                                              const Copy& copy,
                                                              const Footprint& bytes, Use use,
                                                              Timeline& stream) {
  if (use.writes && !copy.inherited.empty()) return {};
  const std::uint64_t seq = stream.seq();
  const Point now(stream, seq);
  bool is_noted = true;
  const bool ready = copy.cells().all(bytes, [&](const Cell& cell) {
    if (use.writes ? has_write(cell, now)
                   : now.timeline && has_read(cell, now) && cell.is_current())
      return true;
    is_noted = is_noted && !use.writes && !now.timeline;
    return is_ready(cell, use, stream);
  });
  if (!ready) return {};
  return {ledger.copies.version(), stream.id(), is_noted ? seq : ClaimTable::Readiness::kNone};
}

/// Claims one operand, unless another request's claim is in the way. If it needs nothing more,
/// attaches its memory too.
bool try_claim(const Place& place, const Operand& operand, Claimant by, Lease& lease) {
  const Elements elements(*operand.handle);
  Storage& storage = elements.storage;
  const Intent intent = intent_of(operand.mode);
  if (intent != Intent::kRead && storage.is_read_only()) storage.require_writable();
  const Storage::Locked ledger(storage);
  ledger->catch_up();
  ClaimTable::Slot& slot = ledger->claims.next();
  Claim& claim = slot.claim;
  claim.by = by;
  // If this is the access that ended last, and nothing has changed since, the cells need no look.
  const bool is_repeat = slot.ready.version == ledger->copies.version() &&
                         slot.ready.timeline == place.timeline.id() && claim.intent == intent &&
                         claim.bytes == elements.bytes;
  if (!is_repeat) {
    slot.ready = {};
    elements.bytes.is_contiguous() ? claim.bytes.reset(elements.bytes.hull())
                                   : void(claim.bytes = elements.bytes);
    claim.intent = intent;
    claim.device = &place.device;
    claim.copy = ledger->copies.find(place.device, claim.bytes);
    if (claim.copy)
      slot.ready =
          readiness(*ledger, *claim.copy, claim.bytes, use_of(operand.mode), place.timeline);
  }
  if (ledger->claims.has_conflict(claim)) return false;
  lease.claim = ledger->claims.open();
  lease.storage = &storage;
  lease.timeline = &place.timeline;
  if (claim.copy) ++claim.copy->users;
  if (slot.ready.version != ClaimTable::Readiness::kNone) attach(*ledger, lease, claim);
  return true;
}

[[gnu::noinline]] void wait_for_turn(const Place& place, const Operand& operand, Claimant by) {
  const Elements elements(*operand.handle);
  explaining(doing(place, operand.mode), elements.storage, elements.bytes, [&] {
    wait_until_clear(elements.storage,
                     {elements.bytes, intent_of(operand.mode), &place.device, by});
  });
}

/// Waits holding nothing, so the order of the operands cannot cause a deadlock. Returns whether all
/// of them are ready as they are.
bool claim_all(const Place& place, std::span<const Operand> operands,
               std::span<Lease* const> leases, Claimant by) {
  bool are_ready = true;
  for (std::size_t i = 0; i < operands.size();) {
    const HandleBase& handle = *operands[i].handle;
    Lease& lease = *leases[i];
    lease.on_host = place.device.is_host();
    lease.dense = handle.is_dense();
    lease.bytes = handle.size_bytes();
    if (lease.bytes != 0 && !try_claim(place, operands[i], by, lease)) {
      close_leases(leases, Ending::kCancel);
      wait_for_turn(place, operands[i], by);
      i = 0;
      are_ready = true;
      continue;
    }
    // Operands that overlap may each be ready in a different window.
    are_ready &= lease.bytes == 0 || (lease.copy && !(lease.in_window && leases.size() > 1));
    ++i;
  }
  return are_ready;
}

/// What one operand still needs in its copy.
struct AccessPlan {
  bool fetches = false;
  Dependencies waits;
  /// Transfers that it counts on. If one has failed, the bytes must be fetched again.
  Stamps arriving;
};

/// After its own fetch, a transfer that has failed is not tried again: the stream waits for it, and
/// so fails too.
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

/// Finds or allocates the copy for `shared`, and binds the lease's claim to it.
Copy& find_memory(const Place& place, const Elements& elements, const Footprint& shared, Use use,
                  const Lease& lease, Requester& requester) {
  Storage& storage = elements.storage;
  {
    const Storage::Locked ledger(storage);
    if (Copy* const found = ledger->copies.find(place.device, shared)) {
      ledger->bind(lease.claim, *found);
      return *found;
    }
    ledger->unbind(lease.claim);
    if (use.reads) require_initialised(*ledger, elements.bytes, storage.size());
  }
  const Placed placed = detail::place(storage, place.device, shared, requester, lease.claim);
  if (placed.has_siblings) absorb_into(placed.copy, requester);
  return placed.copy;
}

/// Plans and executes until the operand is current in `copy`, and ordered on the stream.
void make_ready(const Place& place, const Elements& elements, Use use, Copy& copy, Lease& lease) {
  const Footprint& bytes = elements.bytes;
  for (bool has_fetched = false;;) {
    Storage::Locked ledger(elements.storage);
    ledger->catch_up();
    ledger->bind(lease.claim, copy);
    const AccessPlan plan = plan_access(copy, bytes, use, place.timeline, has_fetched);
    const bool has_inherited = use.writes && !copy.inherited.empty();
    // Data that streams through a full device is uploaded beside the work before it.
    const bool goes_beside =
        copy.streaming != 0 && !place.device.is_host() && bytes.size() >= kLeastWorthAStream;
    if (!plan.fetches) {
      if (!plan.waits.empty()) ledger->crossings.crossed();
      ClaimTable::Slot& slot = ledger->claims[lease.claim];
      slot.ready = {ledger->copies.version(), place.timeline.id()};
      attach(*ledger, lease, slot.claim);
    }
    ledger.unlock();

    if (plan.fetches) {
      place.timeline.check();
      fetch(copy, bytes, {&bytes, 1}, goes_beside ? Lead::nobody() : Lead::of(place.timeline),
            Gaps::kRefuse);
      has_fetched = true;
    } else if (!any_has_failed(plan.arriving)) {
      if (has_inherited) wait_for({inherited_saves(copy), {}}, place.timeline);
      return wait_for(plan.waits, place.timeline);
    }
  }
}

[[gnu::noinline]] void prepare_all(const Place& place, std::span<const Operand> operands,
                                   std::span<Lease* const> leases, Requester requester) {
  Sharing sharing(operands);
  // A window that holds one member of a group must not keep the room that the whole group needs.
  for (std::size_t i = 0; i < operands.size(); ++i) {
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
    const Use use = use_of(operands[i].mode);
    explaining(doing(place, operands[i].mode), elements.storage, elements.bytes, [&] {
      Copy& copy = group && group->copy
                       ? *group->copy
                       : find_memory(place, elements, group ? group->bytes : elements.bytes, use,
                                     lease, requester);
      if (group) group->copy = &copy;
      make_ready(place, elements, use, copy, lease);
    });
  }
}

/// For when the operands might fit, but not the larger copies that they lie in.
[[gnu::noinline]] void evict_around_operands(const Place& place,
                                             std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.handle->size_bytes() == 0) continue;
    const Elements elements(*operand.handle);
    const Range hull = elements.bytes.hull();
    const Cause cause(elements.storage.name(), hull.begin, hull.end, &place.site);
    evict_around(elements.storage, elements.bytes, place.device);
  }
}

/// Whether any of the operands has, or might be given, more memory than it needs.
bool could_be_more_frugal(std::span<Lease* const> leases) {
  return std::ranges::any_of(leases, [](const Lease* lease) {
    if (!lease->storage) return false;
    const Storage::Locked ledger(*lease->storage);
    const Copy* const bound = ledger->claims[lease->claim].claim.copy;
    return lease->bytes != lease->storage->size() ||
           (bound && bound->block_size > Pool::rounded(lease->bytes));
  });
}

}  // namespace

void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases) {
  const Claimant by = Claimant::next();
  for (bool is_frugal = false;; is_frugal = true) {
    try {
      if (!claim_all(place, operands, leases, by))
        prepare_all(place, operands, leases, {place.timeline, by.request, is_frugal});
      return;
    } catch (const Error& error) {
      const bool tries_again =
          !is_frugal && error.code() == ErrorCode::kOutOfMemory && could_be_more_frugal(leases);
      close_leases(leases, Ending::kCancel);
      if (!tries_again) throw;
    } catch (...) {
      close_leases(leases, Ending::kCancel);
      throw;
    }
    evict_around_operands(place, operands);
  }
}

void close_leases(std::span<Lease* const> leases, Ending ending) noexcept {
  Timeline* timeline = nullptr;
  bool records = false;
  for (const Lease* lease : leases) {
    if (lease->storage) timeline = lease->timeline;
    records |= lease->records;
  }
  if (!timeline) return;
  const std::uint64_t seq = timeline->seq();
  timeline->touch(seq);
  if (records && ending != Ending::kCancel) timeline->try_mark(seq);
  for (Lease* lease : leases) {
    if (lease->storage) lease->storage->end_claim(lease->claim, ending, *timeline, seq);
    *lease = {};
  }
}

}  // namespace ferry::detail
