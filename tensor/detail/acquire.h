// The four phases of every access: claim, plan, execute, and when it ends, publish.
#pragma once

#include <span>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/graph/captured_lease.h"
#include "ferry/tensor/detail/residency/frame.h"

namespace ferry::detail {

/// Claims every operand or none, then makes each current and ordered on the place's stream. If the
/// stream is being captured, it only tells the graph, and the leases have no real addresses.
void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases);

/// What a graph's launch asks for besides its operands, which do not overlap.
struct Framing {
  /// One for each operand. Those with the same frame are neighbours, and get the same copy.
  std::span<const Frame* const> frames;
  /// The launch's own, if it has claimed all these bytes already. It then gets no more memory than
  /// the frames need.
  const Claimant* launch = nullptr;
};

/// As `open_leases`, in copies that suit the frames.
void open_in_frames(const Place& place, std::span<const Operand> operands,
                    std::span<Lease* const> leases, const Framing& framing);

/// Ends those of one `open_leases` that are open.
void close_leases(std::span<Lease* const> leases, Ending ending) noexcept;

/// Sets one stride for each of the handle's axes, as `Access::stride` gives them.
inline void strides_of(const HandleBase& handle, const Lease& lease,
                       std::span<std::int64_t> strides) noexcept {
  if (!lease.storage) return Elements::dense_strides(handle.shape(), strides);
  Elements::strides_in(handle, lease.copy ? lease.copy->extent : lease.captured->extent, strides);
}

}  // namespace ferry::detail
