// The beginning and end of every access.
#pragma once

#include <span>

#include "ferry/tensor/detail/view.h"

namespace ferry::detail {

/// Claims every operand or none, then makes each current and ordered on the place's stream.
void open_leases(const Place& place, std::span<const Operand> operands,
                 std::span<Lease* const> leases);

/// Ends those of one `open_leases` that are open.
void close_leases(std::span<Lease* const> leases, Ending ending) noexcept;

}  // namespace ferry::detail
