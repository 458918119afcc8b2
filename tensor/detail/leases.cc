#include "ferry/tensor/detail/leases.h"

#include "ferry/tensor/detail/eviction.h"
#include "ferry/tensor/detail/fetch.h"
#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/waiting.h"

namespace ferry::detail {
namespace {

const char* verb(Mode mode) {
  return mode == Mode::kRead ? "read" : mode == Mode::kWriteOnly ? "write" : "update";
}

Claim claim_for(const Place& place, Range range, Mode mode) {
  return {range, static_cast<Intent>(mode), &place.device};
}

void begin(Lease& lease, Storage& storage, Storage::ClaimId id, const Place& place) noexcept {
  lease.storage = &storage;
  lease.claim = id;
  lease.timeline = &place.timeline;
}

[[gnu::always_inline]] inline void attach(Lease& lease, Copy& copy) noexcept {
  Claim& claim = lease.storage->claim_at(lease.claim);
  claim.copy = &copy;
  copy.use();
  lease.in_window = copy.extent.size() != lease.storage->size();
  if (!lease.memory)
    lease.records = !lease.timeline->is_inline() && lease.storage->crossings.accessed();
  lease.memory = &copy.block->memory;
  lease.offset = claim.range.begin - copy.extent.begin;
  lease.bytes = claim.range.size();
  if (copy.block->address) lease.data = static_cast<std::byte*>(copy.block->address) + lease.offset;
}

/// Claims one operand unless a guard other than `siblings` is in the way. If it needs nothing more,
/// attaches its memory too.
bool try_claim(const Place& place, const Operand& operand, Lease& lease,
               std::span<Lease* const> siblings) {
  const View view(*operand.tensor);
  Storage& storage = view.storage;
  const Range range = view.range;
  const std::lock_guard held(storage.lock);
  if (storage.repeat_claim(range, static_cast<Intent>(operand.mode), place.timeline)) {
    begin(lease, storage, 0, place);
    attach(lease, *storage.claim_at(0).copy);
    return true;
  }
  const Claim claim = claim_for(place, range, operand.mode);
  if (claim.writes() && storage.read_only) storage.require_writable();
  storage.catch_up();
  bool clear = true;
  storage.visit_conflicts(claim, [&](Storage::ClaimId id, const Claim&) {
    clear = clear && std::ranges::any_of(siblings, [&](const Lease* sibling) {
              return sibling->storage == &storage && sibling->claim == id;
            });
  });
  if (!clear) return false;
  begin(lease, storage, storage.add_claim(claim), place);
  Copy* copy = storage.find_copy(place.device, range);
  if (copy &&
      is_ready(*copy, range, place.timeline, operand.mode != Mode::kWriteOnly, claim.writes())) {
    attach(lease, *copy);
  }
  return true;
}

/// Waits holding nothing, so the order of the operands cannot cause a deadlock.
void claim_all(const Place& place, std::span<const Operand> operands,
               std::span<Lease* const> leases) {
  for (std::size_t i = 0; i < operands.size();) {
    const Operand& operand = operands[i];
    leases[i]->on_host = place.device.is_host();
    if (operand.tensor->size_bytes() == 0 ||
        try_claim(place, operand, *leases[i], leases.first(i))) {
      ++i;
      continue;
    }
    close_leases(leases, Ending::kCancel);
    const View view(*operand.tensor);
    explaining(verb(operand.mode), view.storage, view.range, &place.device, &place.site,
               [&] { wait_until_clear(view.storage, claim_for(place, view.range, operand.mode)); });
    i = 0;
  }
}

/// Operands that overlap, also by way of others, must share memory.
Range shared_range(const View& view, std::span<const Operand> operands) {
  Range range = view.range;
  for (bool grown = true; grown;) {
    grown = false;
    for (const Operand& operand : operands) {
      if (operand.tensor->size_bytes() == 0) continue;
      const View other(*operand.tensor);
      if (&other.storage != &view.storage || !range.overlaps(other.range) ||
          range.contains(other.range))
        continue;
      range = {std::min(range.begin, other.range.begin), std::max(range.end, other.range.end)};
      grown = true;
    }
  }
  return range;
}

/// The slow path: allocates, fetches and orders.
void prepare(const Place& place, const View& view, Range shared, Mode mode, bool exact,
             Lease& lease) {
  Storage& storage = view.storage;
  const bool reads = mode != Mode::kWriteOnly;
  Dependencies dependencies;
  std::unique_lock held(storage.lock);
  storage.claim_at(lease.claim).copy = nullptr;  // So that whichever it gets is safe from eviction.
  Copy* copy = storage.find_copy(place.device, shared);
  if (!copy) {
    if (reads) require_initialised(storage, view.range);
    held.unlock();
    copy = &storage.ensure_copy(place.device, shared, place.timeline, exact);
    held.lock();
  }
  const auto made_here = [](const Cell& cell) { return cell.current && !cell.fetched; };
  if (reads && !copy->cells.all(view.range, made_here)) {
    copy->forget_failed_fetches(view.range);
    while (!copy->cells.all(view.range, [](const Cell& cell) { return cell.current; })) {
      held.unlock();
      place.timeline.check();
      fetch(storage, *copy, {view.range}, &place.timeline, Gaps::kRefuse);
      held.lock();
    }
  }
  dependencies.add(*copy, view.range, place.timeline, reads, mode != Mode::kRead);
  if (!dependencies.empty()) storage.crossings.crossed();
  attach(lease, *copy);
  held.unlock();
  dependencies.enqueue_on(place.timeline);
}

[[gnu::noinline]] void prepare_all(const Place& place, std::span<const Operand> operands,
                                   std::span<Lease* const> leases, bool exact) {
  // Once a storage has windows, operands that were each ready may still be in different ones.
  bool windows = false;
  for (const Lease* lease : leases) windows |= lease->in_window;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!leases[i]->storage || (leases[i]->memory && !windows)) continue;
    const View view(*operands[i].tensor);
    explaining(verb(operands[i].mode), view.storage, view.range, &place.device, &place.site, [&] {
      prepare(place, view, shared_range(view, operands), operands[i].mode, exact, *leases[i]);
    });
    if (leases[i]->in_window && !std::exchange(windows, true) && i != 0)
      return prepare_all(place, operands, leases, exact);
  }
}

/// For when the slices might fit, but not the larger copies that they lie in.
[[gnu::noinline]] bool evict_around_slices(const Place& place, std::span<const Operand> operands) {
  bool any = false;
  for (const Operand& operand : operands) {
    if (operand.tensor->size_bytes() == 0) continue;
    const View view(*operand.tensor);
    if (view.range.size() == view.storage.size()) continue;
    const Cause cause(view.storage.name(), view.range.begin, view.range.end, &place.site);
    evict_unused(view.storage, place.device);
    any = true;
  }
  return any;
}

}  // namespace

void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases) {
  for (bool exact = false;; exact = true) {
    try {
      claim_all(place, operands, leases);
      for (const Lease* lease : leases) {
        if (lease->storage && (!lease->memory || (lease->in_window && leases.size() > 1))) {
          return prepare_all(place, operands, leases, exact);
        }
      }
      return;
    } catch (const Error& error) {
      close_leases(leases, Ending::kCancel);
      if (exact || error.code() != ErrorCode::kOutOfMemory || !evict_around_slices(place, operands))
        throw;
    } catch (...) {
      close_leases(leases, Ending::kCancel);
      throw;
    }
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
    if (lease->storage) lease->storage->end_claim(lease->claim, ending, timeline, seq);
    *lease = {};
  }
}

}  // namespace ferry::detail
