// Giving a graph's temporaries memory that they share.
#pragma once

#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

/// Finds the storages that only the recording can reach and whose old contents it never reads, and
/// makes them its scratch. Where their addresses are not fixed, it moves them into slabs, in which
/// one takes the place of another that is no longer needed.
void pack_temporaries(Recording& recording, DeviceState& device);

}  // namespace ferry::detail
