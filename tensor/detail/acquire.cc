#include "ferry/tensor/detail/acquire.h"

#include <exception>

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

/// Gives the lease its memory, which starts `offset` bytes into the copy that its claim is bound
/// to.
[[gnu::always_inline]] inline void attach(Ledger& ledger, Lease& lease, Copy& copy,
                                          std::size_t offset, const Timeline& stream) noexcept {
  bool records = lease.copy ? lease.records : !stream.is_inline() && ledger.crossings.accessed();
  if (copy.streaming != 0) [[unlikely]] {
    --copy.streaming;
    records = !stream.is_inline();
  }
  copy.last_use.store(copy.residents.now(), std::memory_order_relaxed);
  copy.awaited = false;
  ledger.last_device = copy.device.get();
  Block& block = *copy.block;
  lease.copy = &copy;
  lease.memory = &block.memory;
  lease.data = block.address ? static_cast<std::byte*>(block.address) + offset : nullptr;
  lease.offset = offset;
  lease.records = records;
}

/// The plan of the hot path: whether the claim needs no transfer and no wait, and whether the cells
/// show its work already.
class ReadyTest {
 public:
  ReadyTest(Use use, Timeline& stream) noexcept
      : use_(use), stream_(stream), seq_(stream.seq()), now_(stream, seq_) {}

  [[gnu::always_inline]] bool passes(const Cell& cell) noexcept {
    if (has_write(cell, now_)) return true;
    if (!use_.writes && has_read(cell, now_))
      return cell.is_current() && (now_.timeline || has_seen_write(stream_, cell));
    is_noted_ = false;
    return is_ready(cell, use_, stream_);
  }

  [[gnu::noinline]] bool passes(const CellMap& cells, const Footprint& bytes) {
    return cells.all(bytes, [&](const Cell& cell) { return passes(cell); });
  }

  /// Once every cell has passed.
  ClaimTable::Readiness result(const CopyTable& copies) const noexcept {
    return {copies.version(), stream_.id(), is_noted_ ? seq_ : ClaimTable::Readiness::kNone};
  }

 private:
  const Use use_;
  const Timeline& stream_;
  const std::uint64_t seq_;
  const Point now_;
  bool is_noted_ = true;
};

/// Sets the slot's copy and readiness for the claim that has been put in it.
[[gnu::noinline]] void look_at_cells(const Ledger& ledger, ClaimTable::Slot& slot, Use use,
                                     Timeline& stream) {
  Claim& claim = slot.claim;
  Copy* const copy = claim.copy = ledger.copies.find(*claim.device, claim.bytes);
  if (!copy || (use.writes && !copy->inherited.empty())) return;
  ReadyTest test(use, stream);
  const Cell* const cell = copy->cells().uniform(claim.bytes.hull());
  if (cell ? test.passes(*cell) : test.passes(copy->cells(), claim.bytes))
    slot.ready = test.result(ledger.copies);
}

/// Claims `bytes`, unless another request's claim is in the way. If they need nothing more,
/// attaches their memory too. `Bytes` is `Range` for a dense handle, which spares it a `Footprint`.
template <class Bytes>
[[gnu::always_inline]] inline bool try_claim(DeviceState& device, Timeline& stream,
                                             Storage& storage, const Bytes& bytes, Mode mode,
                                             Claimant by, Lease& lease) {
  const Intent intent = intent_of(mode);
  if (storage.is_read_only() && intent != Intent::kRead) [[unlikely]]
    storage.require_writable();
  const Storage::Locked ledger(storage);
  ledger->catch_up();
  ClaimTable::Slot& slot = ledger->claims.next();
  Claim& claim = slot.claim;
  claim.by = by;
  // If this is the access that ended last, and nothing has changed since, the cells need no look.
  if (claim.bytes != bytes || claim.intent != intent ||
      slot.ready.version != ledger->copies.version() || slot.ready.timeline != stream.id())
      [[unlikely]] {
    slot.ready.version = ClaimTable::Readiness::kNone;
    claim.bytes = bytes;
    claim.intent = intent;
    claim.device = &device;
    look_at_cells(*ledger, slot, use_of(mode), stream);
  }
  if (ledger->claims.has_conflict(claim)) return false;
  lease.claim = ledger->claims.open();
  lease.storage = &storage;
  lease.timeline = &stream;
  Copy* const copy = claim.copy;
  if (copy) ++copy->users;
  FERRY_CHECK_THAT(
      slot.ready.version == ClaimTable::Readiness::kNone || mode == Mode::kWriteOnly ||
          copy->cells().all(claim.bytes,
                            [](const Cell& cell) { return cell.content != Content::kStale; }),
      "an access that reads gets no stale byte");
  if (slot.ready.version != ClaimTable::Readiness::kNone) [[likely]]
    attach(*ledger, lease, *copy, copy->position(claim.bytes.offset()), stream);
  return true;
}

[[gnu::noinline]] bool try_claim_strided(const Place& place, const Operand& operand, Claimant by,
                                         Lease& lease) {
  const Elements elements(*operand.handle);
  return try_claim(place.device, place.timeline, elements.storage, elements.bytes, operand.mode, by,
                   lease);
}

/// Returns false if another request's claim is in the way.
[[gnu::always_inline]] inline bool claim_one(const Place& place, const Operand& operand,
                                             Claimant by, Lease& lease) {
  const HandleBase& handle = *operand.handle;
  lease.bytes = handle.size_bytes();
  if (handle.size_bytes() == 0) return true;
  if (!handle.is_dense()) [[unlikely]]
    return try_claim_strided(place, operand, by, lease);
  return try_claim(place.device, place.timeline, Elements::storage_of(handle),
                   Elements::range_of(handle), operand.mode, by, lease);
}

[[gnu::noinline]] void wait_for_turn(const Place& place, const Operand& operand, Claimant by) {
  const Elements elements(*operand.handle);
  explaining(doing(place, operand.mode), elements.storage, elements.bytes, [&] {
    wait_until_clear(elements.storage,
                     {elements.bytes, intent_of(operand.mode), &place.device, by});
  });
}

/// Claims the operands from `first` on. Waits holding nothing, so their order cannot cause a
/// deadlock.
void claim_all(const Place& place, std::span<const Operand> operands,
               std::span<Lease* const> leases, Claimant by, std::size_t first) {
  for (std::size_t i = first; i < operands.size();) {
    if (claim_one(place, operands[i], by, *leases[i])) {
      ++i;
      continue;
    }
    close_leases(leases, Ending::kCancel);
    wait_for_turn(place, operands[i], by);
    i = 0;
  }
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

/// Binds the lease's claim to a copy that holds `shared`, which it may have to allocate.
Copy& find_memory(Storage::Locked& ledger, const Place& place, const Elements& elements,
                  const Footprint& shared, Use use, const Lease& lease, Requester& requester) {
  Storage& storage = elements.storage;
  if (use.reads) require_initialised(*ledger, elements.bytes, storage.size());
  ledger.unlock();
  const Placed placed = detail::place(storage, place.device, shared, requester, lease.claim);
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
    const AccessPlan plan = plan_access(copy, bytes, use, place.timeline, has_fetched);
    if (plan.fetches) {
      // On a full device, a large upload runs beside the work before it.
      const bool goes_beside = copy.residents.streams(bytes.size());
      if (goes_beside) copy.start_streaming();
      ledger.unlock();
      place.timeline.check();
      fetch(copy, bytes, {&bytes, 1}, goes_beside ? Lead::nobody() : Lead::of(place.timeline),
            Gaps::kRefuse);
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
    return wait_for(plan.waits, place.timeline);
  }
}

[[gnu::noinline]] void prepare_all(const Place& place, std::span<const Operand> operands,
                                   std::span<Lease* const> leases, Requester requester) {
  Sharing sharing(operands);
  // A window that holds one member of a group must not keep the room that the whole group needs.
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

/// Goes on where the hot path has stopped, with the operands before `claimed` claimed.
[[gnu::noinline]] void open_slowly(const Place& place, std::span<const Operand> operands,
                                   std::span<Lease* const> leases, Claimant by,
                                   std::size_t claimed) {
  for (bool is_frugal = false;; is_frugal = true) {
    try {
      claim_all(place, operands, leases, by, std::exchange(claimed, 0));
      return prepare_all(place, operands, leases, {place.timeline, by.request, is_frugal});
    } catch (const Error& error) {
      if (is_frugal || error.code() != ErrorCode::kOutOfMemory || !could_be_more_frugal(leases))
        throw;
    }
    close_leases(leases, Ending::kCancel);
    evict_around_operands(place, operands);
  }
}

/// Inlined once for a single operand, where its loops vanish, and once for any number.
[[gnu::always_inline]] inline void open(const Place& place, std::span<const Operand> operands,
                                        std::span<Lease* const> leases) {
  const Claimant by = Claimant::next();
  try {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      Lease& lease = *leases[i];
      if (!claim_one(place, operands[i], by, lease)) [[unlikely]]
        return open_slowly(place, operands, leases, by, i);
      // Operands that overlap may each be ready, but in different windows.
      if (lease.copy ? lease.copy->is_window && operands.size() > 1 : lease.bytes != 0) [[unlikely]]
        return open_slowly(place, operands, leases, by, i + 1);
    }
  } catch (...) {
    close_leases(leases, Ending::kCancel);
    throw;
  }
}

/// What a guard has beyond its lease. Nothing in it throws.
[[gnu::always_inline]] inline void complete(Guard& guard, const Place& place,
                                            const Operand& operand) {
  guard.on_host = place.device.is_host();
  guard.dense = operand.handle->is_dense();
  strides_of(*operand.handle, guard, guard.strides.values());
  if (!guard.storage) return;
  // A default stream needs no owner here: the tensor's copy keeps its device alive.
  if (place.owner) guard.stream = *place.owner;
  if (operand.mode == Mode::kWriteOnly) guard.exceptions = std::uncaught_exceptions();
}

[[gnu::always_inline]] inline void close(std::span<Lease* const> leases, Ending ending) noexcept {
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

}  // namespace

void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases) {
  open(place, operands, leases);
}

void acquire(const Where& where, std::span<const Operand> operands,
             std::span<Lease* const> leases) {
  const Place place(where);
  place.timeline.check_access();
  // This may allocate, and so comes before anything is claimed.
  for (std::size_t i = 0; i < operands.size(); ++i)
    static_cast<Guard&>(*leases[i]).strides.resize(operands[i].handle->shape().rank());
  open_leases(place, operands, leases);
  for (std::size_t i = 0; i < operands.size(); ++i)
    complete(static_cast<Guard&>(*leases[i]), place, operands[i]);
}

void acquire(const Where& where, Operand operand, Guard& guard) {
  const Place place(where);
  place.timeline.check_access();
  guard.strides.resize(operand.handle->shape().rank());
  Lease* const lease = &guard;
  open(place, {&operand, 1}, {&lease, 1});
  complete(guard, place, operand);
}

void Guard::release() noexcept {
  Lease* const lease = this;
  if (storage) {
    const bool unwinding = exceptions >= 0 && std::uncaught_exceptions() > exceptions;
    close({&lease, 1}, unwinding ? Ending::kAbandon : Ending::kPublish);
  }
  exceptions = -1;
  on_host = dense = true;
  stream.reset();
}

void close_leases(std::span<Lease* const> leases, Ending ending) noexcept { close(leases, ending); }

}  // namespace ferry::detail
