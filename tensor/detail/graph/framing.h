// Choosing the frames of an access that is being captured.
#pragma once

#include <span>
#include <vector>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/graph/captured_lease.h"

namespace ferry::detail {

/// The user's memory, if the storage is borrowed and accesses on `device` use that memory.
/// Otherwise null. Such memory takes no room in the budget, and never moves.
const Block* home_on(Storage& storage, const DeviceState& device);

/// A frame for each operand. That of an empty operand is meaningless. Throws `kOutOfMemory` if the
/// operands could never fit the device together.
std::vector<Frame> choose_frames(DeviceState& device, std::span<const Operand> operands,
                                 Addresses addresses);

/// For a finished step: gives the frames that overlap and are not exact the same extent, so that
/// they share a copy.
void join_frames(std::span<Frame* const> frames_of_one_storage);

}  // namespace ferry::detail
