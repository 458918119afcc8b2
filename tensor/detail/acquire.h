// Opening and closing accesses: claim, plan, execute, and at the end, publish. docs/architecture.md
// explains these four phases, and has a glossary of the words that this folder uses.
#pragma once

#include <span>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/graph/captured_lease.h"
#include "ferry/tensor/detail/residency/frame.h"

namespace ferry::detail {

/// Claims every operand or none. Then makes each one current on the place's device, and makes the
/// place's stream wait for earlier work on it. If the stream is being captured, this only records
/// the operands in the graph, and the leases have no real addresses.
void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases);

/// What a graph's launch asks for besides its operands, which do not overlap.
struct Framing {
  /// One frame for each operand. Operands with the same frame are adjacent, and get the same copy.
  std::span<const Frame* const> frames;
  /// Set if the launch has already claimed all these bytes, as it does when it runs in parts. The
  /// operands then get no more memory than their frames need.
  const Claimant* launch = nullptr;
};

/// As `open_leases`, but each operand gets a copy that its frame accepts.
void open_in_frames(const Place& place, std::span<const Operand> operands,
                    std::span<Lease* const> leases, const Framing& framing);

/// Ends the leases that are open and skips the rest. All must be from one call of `open_leases`.
void close_leases(std::span<Lease* const> leases, Ending ending) noexcept;

/// Sets one stride for each of the handle's axes, as `Access::stride` gives them.
inline void strides_of(const HandleBase& handle, const Lease& lease,
                       std::span<std::int64_t> strides) noexcept {
  if (!lease.storage) return Elements::dense_strides(handle.shape(), strides);
  Elements::strides_in(handle, lease.copy ? lease.copy->extent : lease.captured->extent, strides);
}

}  // namespace ferry::detail
