// Choosing the frames of an access that is being captured.
#pragma once

#include <span>
#include <vector>

#include "ferry/tensor/detail/elements.h"
#include "ferry/tensor/detail/graph/captured_lease.h"

namespace ferry::detail {

/// The user's memory, if accesses on `device` get that. It takes no room, and never moves.
const Block* home_on(Storage& storage, const DeviceState& device);

/// One for each operand, which means nothing for an empty one. Throws `kOutOfMemory` if they could
/// never fit the device together.
std::vector<Frame> choose_frames(DeviceState& device, std::span<const Operand> operands,
                                 Addresses addresses);

/// Gives one extent to the frames of a finished step that overlap and are not exact.
void join_frames(std::span<Frame* const> frames_of_one_storage);

}  // namespace ferry::detail
