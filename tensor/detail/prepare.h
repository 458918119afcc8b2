// The slow path of an access: planning and executing what a claimed operand still needs.
#pragma once

#include <span>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/residency/frame.h"
#include "ferry/tensor/detail/residency/residents.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {

constexpr Use use_of(Mode mode) { return {mode != Mode::kWriteOnly, mode != Mode::kRead}; }

constexpr Intent intent_of(Mode mode) {
  return mode == Mode::kRead        ? Intent::kRead
         : mode == Mode::kReadWrite ? Intent::kReadWrite
                                    : Intent::kWriteOnly;
}

inline Doing doing(const Place& place, Mode mode) {
  const char* const verb = mode == Mode::kRead        ? "read"
                           : mode == Mode::kWriteOnly ? "write"
                                                      : "update";
  return {verb, &place.device, &place.site};
}

/// Gives the lease its address, which is `offset` bytes into `copy`, and marks the copy as just
/// used. The lease's claim is already bound to `copy`.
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

/// A shortcut for the commonest case of `prepare_all`: a claimed operand that is current in a whole
/// copy, and only has to wait for another stream. In any other case it does nothing and returns
/// false.
bool try_only_waiting(const Place& place, Mode mode, Lease& lease);

/// Gives memory to the claimed operands that lack it, makes them current there, and orders the
/// place's stream after their earlier work.
void prepare_all(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases, Requester requester);

/// As `prepare_all`, but each operand gets a copy that its frame accepts. See `Framing::frames`.
void prepare_in_frames(const Place& place, std::span<const Operand> operands,
                       std::span<Lease* const> leases, std::span<const Frame* const> frames,
                       Requester requester);

/// Whether an operand's frame has an anchor, but an ordinary access would find the operand in a
/// copy at another address.
bool any_is_off_its_anchor(const Place& place, std::span<const Operand> operands,
                           std::span<const Frame* const> frames);
/// Moves the operands that are off their anchors to memory at those anchors, and frees their old
/// copies. None of them may be claimed, because bytes that the host is about to write cannot be
/// moved.
void move_to_anchors(const Place& place, std::span<const Operand> operands,
                     std::span<const Frame* const> frames);

/// Whether any of the operands has, or might be given, more memory than it needs.
bool could_be_more_frugal(std::span<Lease* const> leases);

/// Evicts the copies that are larger than the operands that they overlap, in case the operands
/// alone would fit. `frames` is empty, or has a frame for each operand.
void evict_around_operands(const Place& place, std::span<const Operand> operands,
                           std::span<const Frame* const> frames, std::uint64_t request);

}  // namespace ferry::detail
