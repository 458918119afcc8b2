#include "ferry/tensor/detail/acquire.h"

#include <exception>

#include "ferry/tensor/detail/claims/claim_wait.h"
#include "ferry/tensor/detail/graph/recorder.h"
#include "ferry/tensor/detail/prepare.h"
#include "ferry/tensor/detail/residency/room_wait.h"

namespace ferry::detail {
namespace {

/// The hot path's test of a claim's cells. It finds out whether the access needs no transfer and no
/// wait, and whether the cells already record this work, so that there will be nothing to publish.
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

  /// Call after every cell has passed.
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

/// Finds the copy for the claim in `slot`, and sets `slot.ready` if the access needs nothing more.
[[gnu::noinline]] void look_at_cells(const Ledger& ledger, ClaimTable::Slot& slot, Use use,
                                     Timeline& stream) {
  Claim& claim = slot.claim;
  Copy* const copy = claim.copy = ledger.copies.find(*claim.device, claim.bytes);
  if (!copy || ledger.is_aliased || (use.writes && !copy->inherited.empty())) return;
  ReadyTest test(use, stream);
  const Cell* const cell = copy->cells().uniform(claim.bytes.hull());
  if (cell ? test.passes(*cell) : test.passes(copy->cells(), claim.bytes))
    slot.ready = test.result(ledger.copies);
}

/// Claims `bytes`, or returns false if another request is in the way. If the bytes need no transfer
/// and no wait, it also gives the lease its memory. `Bytes` is `Range` for a dense handle, which is
/// cheaper than a `Footprint`.
template <class Bytes>
[[gnu::always_inline]] inline bool try_claim(DeviceState& device, Timeline& stream,
                                             Storage& storage, const Bytes& bytes, Mode mode,
                                             Claimant by, bool has_turn, Lease& lease) {
  const Intent intent = intent_of(mode);
  if (storage.is_read_only() && intent != Intent::kRead) [[unlikely]]
    storage.require_writable();
  const Storage::Locked ledger(storage);
  ledger->catch_up();
  ClaimTable::Slot& slot = ledger->claims.next();
  Claim& claim = slot.claim;
  claim.by = by;
  // The slot still describes the access that ended last. If this access is the same, and no cell
  // has changed since, the slot's readiness still holds.
  if (claim.bytes != bytes || claim.intent != intent ||
      slot.ready.version != ledger->copies.version() || slot.ready.timeline != stream.id())
      [[unlikely]] {
    slot.ready.version = ClaimTable::Readiness::kNone;
    claim.bytes = bytes;
    claim.intent = intent;
    claim.device = &device;
    look_at_cells(*ledger, slot, use_of(mode), stream);
  }
  if (!ledger->admits(claim, has_turn)) return false;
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
                                         bool has_turn, Lease& lease) {
  const Elements elements(*operand.handle);
  return try_claim(place.device, place.timeline, elements.storage, elements.bytes, operand.mode, by,
                   has_turn, lease);
}

/// Returns false if another request's claim is in the way, or a waiting one may have precedence.
[[gnu::always_inline]] inline bool claim_one(const Place& place, const Operand& operand,
                                             Claimant by, bool has_turn, Lease& lease) {
  const HandleBase& handle = *operand.handle;
  lease.bytes = handle.size_bytes();
  if (handle.size_bytes() == 0) return true;
  if (!handle.is_dense()) [[unlikely]]
    return try_claim_strided(place, operand, by, has_turn, lease);
  return try_claim(place.device, place.timeline, Elements::storage_of(handle),
                   Elements::range_of(handle), operand.mode, by, has_turn, lease);
}

std::vector<Wish> wishes_of(const Place& place, std::span<const Operand> operands, Claimant by) {
  std::vector<Wish> wishes;
  for (const Operand& operand : operands) {
    if (operand.handle->size_bytes() == 0) continue;
    const Elements elements(*operand.handle);
    wishes.push_back({&elements.storage,
                      {elements.bytes, intent_of(operand.mode), &place.device, by},
                      doing(place, operand.mode)});
  }
  return wishes;
}

/// Claims the operands from `first` on. Before it waits, it gives up all the request's claims, so
/// the order of the operands cannot cause a deadlock.
void claim_all(const Place& place, std::span<const Operand> operands,
               std::span<Lease* const> leases, Claimant by, std::size_t first, bool has_turn) {
  std::optional<ClaimWait> waiting;
  for (std::size_t i = first; i < operands.size();) {
    if (claim_one(place, operands[i], by, has_turn || waiting.has_value(), *leases[i])) {
      ++i;
      continue;
    }
    close_leases(leases, Ending::kCancel);
    if (!waiting) waiting.emplace(wishes_of(place, operands, by));
    waiting->wait();
    i = 0;
  }
}

/// Continues where the hot path stopped. The first `claimed` operands are already claimed.
/// `framing` is null except for a graph's launch. If there is no room, it tries again with the
/// least memory that will do, and then waits for other threads.
[[gnu::noinline]] void open_slowly(const Place& place, std::span<const Operand> operands,
                                   std::span<Lease* const> leases, Claimant by, std::size_t claimed,
                                   const Framing* framing = nullptr) {
  RoomWait room;
  const auto frames = framing ? framing->frames : std::span<const Frame* const>();
  // A part of a graph does not queue behind waiting requests. They may be waiting for the claims
  // that its launch already holds.
  const bool is_part = framing && framing->launch;
  for (bool is_frugal = false, evicts_around = false;; by = is_part ? by : Claimant::next()) {
    if (RoomWait::may_have_to_give_way(place.device)) {
      close_leases(leases, Ending::kCancel);
      claimed = 0;
      room.give_way(place.device);
    }
    try {
      if (std::exchange(evicts_around, false))
        evict_around_operands(place, operands, frames, by.request);
      if (framing && !is_part && any_is_off_its_anchor(place, operands, frames)) {
        close_leases(leases, Ending::kCancel);
        claimed = 0;
        move_to_anchors(place, operands, frames);
      }
      claim_all(place, operands, leases, by, std::exchange(claimed, 0), is_part);
      const Requester requester{place.timeline, by.request, is_frugal || is_part};
      return framing ? prepare_in_frames(place, operands, leases, frames, requester)
                     : prepare_all(place, operands, leases, requester);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
      evicts_around = could_be_more_frugal(leases);
      close_leases(leases, Ending::kCancel);
      if (evicts_around && !std::exchange(is_frugal, true)) {
        room.forget_attempt();
      } else {
        room.wait(error);
      }
    }
  }
}

/// Inlined once for a single operand, where its loops vanish, and once for any number.
[[gnu::always_inline]] inline void open(const Place& place, std::span<const Operand> operands,
                                        std::span<Lease* const> leases, Addresses addresses) {
  if (Recorder* const recorder = Recorder::current()) [[unlikely]] {
    if (recorder->try_open(place, operands, leases, addresses)) return;
  }
  const Claimant by = Claimant::next();
  try {
    // A request is waiting for room on this device. Even an access to an existing copy must queue
    // behind it, or the copy might never be free to evict.
    if (place.device.is_crowded()) [[unlikely]]
      return open_slowly(place, operands, leases, by, 0);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      Lease& lease = *leases[i];
      if (!claim_one(place, operands[i], by, false, lease)) [[unlikely]]
        return open_slowly(place, operands, leases, by, i);
      // Operands that overlap must share a copy, but each may be ready in a different window. The
      // slow path sorts that out.
      const bool is_ready =
          lease.copy ? !lease.copy->is_window || operands.size() == 1
                     : lease.bytes == 0 || try_only_waiting(place, operands[i].mode, lease);
      if (!is_ready) [[unlikely]]
        return open_slowly(place, operands, leases, by, i + 1);
    }
  } catch (...) {
    close_leases(leases, Ending::kCancel);
    throw;
  }
}

/// Fills in the fields that a `Guard` has beyond its `Lease`. Never throws.
[[gnu::always_inline]] inline void complete(Guard& guard, const Place& place,
                                            const Operand& operand) {
  guard.on_host = place.device.is_host();
  guard.dense = operand.handle->is_dense();
  strides_of(*operand.handle, guard, guard.strides.values());
  if (!guard.storage) return;
  guard.stream = place.owner;
  if (operand.mode == Mode::kWriteOnly) guard.exceptions = std::uncaught_exceptions();
}

[[gnu::always_inline]] inline void close(std::span<Lease* const> leases, Ending ending) noexcept {
  Timeline* timeline = nullptr;
  bool records = false;
  for (const Lease* lease : leases) {
    if (lease->captured) [[unlikely]]
      return Recorder::close(leases, ending);
    if (lease->storage) timeline = lease->timeline;
    records |= lease->records;
  }
  if (!timeline) return;
  const std::uint64_t seq = timeline->seq();
  timeline->touch(seq);
  if (ending == Ending::kPublish) timeline->note_results(seq);
  if (records && ending != Ending::kCancel) timeline->try_mark(seq);
  for (Lease* lease : leases) {
    if (lease->storage) lease->storage->end_claim(lease->claim, ending, *timeline, seq);
    *lease = {};
  }
}

}  // namespace

void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases) {
  open(place, operands, leases, Addresses::kMovable);
}

void open_in_frames(const Place& place, std::span<const Operand> operands,
                    std::span<Lease* const> leases, const Framing& framing) {
  const Claimant by = framing.launch ? *framing.launch : Claimant::next();
  const std::span<const Frame* const> frames = framing.frames;
  try {
    if (place.device.is_crowded()) return open_slowly(place, operands, leases, by, 0, &framing);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      Lease& lease = *leases[i];
      if (!claim_one(place, operands[i], by, framing.launch != nullptr, lease))
        return open_slowly(place, operands, leases, by, i, &framing);
      const bool is_ready =
          (lease.copy || try_only_waiting(place, operands[i].mode, lease)) &&
          (i != 0 && frames[i - 1] == frames[i] ? leases[i - 1]->copy == lease.copy
                                                : frames[i]->accepts(*lease.copy));
      if (!is_ready) return open_slowly(place, operands, leases, by, i + 1, &framing);
    }
  } catch (...) {
    close_leases(leases, Ending::kCancel);
    throw;
  }
}

void acquire(const Where& where, std::span<const Operand> operands,
             std::span<Lease* const> leases) {
  const Place place(where);
  place.timeline.check_access();
  // This may allocate, and so comes before anything is claimed.
  for (std::size_t i = 0; i < operands.size(); ++i)
    static_cast<Guard&>(*leases[i]).strides.resize(operands[i].handle->shape().rank());
  open(place, operands, leases, Addresses::kFixed);
  for (std::size_t i = 0; i < operands.size(); ++i)
    complete(static_cast<Guard&>(*leases[i]), place, operands[i]);
}

void acquire(const Where& where, Operand operand, Guard& guard) {
  const Place place(where);
  place.timeline.check_access();
  guard.strides.resize(operand.handle->shape().rank());
  Lease* const lease = &guard;
  open(place, {&operand, 1}, {&lease, 1}, Addresses::kFixed);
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
