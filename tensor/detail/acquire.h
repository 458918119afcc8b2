// The four phases of every access: claim, plan, execute, and when it ends, publish.
#pragma once

#include <span>

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

/// Claims every operand or none, then makes each current and ordered on the place's stream.
void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases);

/// Ends those of one `open_leases` that are open.
void close_leases(std::span<Lease* const> leases, Ending ending) noexcept;

/// Sets one stride for each of the handle's axes, as `Access::stride` gives them.
inline void strides_of(const HandleBase& handle, const Lease& lease,
                       std::span<std::int64_t> strides) noexcept {
  lease.storage ? Elements::strides_in(handle, lease.copy->extent, strides)
                : Elements::dense_strides(handle.shape(), strides);
}

}  // namespace ferry::detail
