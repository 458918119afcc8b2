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

/// The commonest case of `prepare_all`, for a claimed operand that is current in a whole copy and
/// only has to wait for another stream. Returns false, having done nothing, for any other.
bool try_only_waiting(const Place& place, Mode mode, Lease& lease);

/// Gives memory to the claimed operands that lack it, makes them current there, and orders the
/// place's stream after their earlier work.
void prepare_all(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases, Requester requester);

/// The same in copies that suit `frames`, as `Framing` has them.
void prepare_in_frames(const Place& place, std::span<const Operand> operands,
                       std::span<Lease* const> leases, std::span<const Frame* const> frames,
                       Requester requester);

/// Whether an ordinary access to one of the operands would not get the memory at its frame's
/// anchor.
bool any_is_off_its_anchor(const Place& place, std::span<const Operand> operands,
                           std::span<const Frame* const> frames);
/// Gives those their memory there, and frees what they had. Call it with none of them claimed,
/// since bytes that the host is about to write cannot be moved.
void move_to_anchors(const Place& place, std::span<const Operand> operands,
                     std::span<const Frame* const> frames);

/// Whether any of the operands has, or might be given, more memory than it needs.
bool could_be_more_frugal(std::span<Lease* const> leases);

/// For when the operands might fit, but not the larger copies that they lie in. `frames` is
/// empty, or has one for each.
void evict_around_operands(const Place& place, std::span<const Operand> operands,
                           std::span<const Frame* const> frames, std::uint64_t request);

}  // namespace ferry::detail
