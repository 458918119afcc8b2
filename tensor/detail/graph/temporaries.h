// Giving a graph's temporaries memory that they share.
#pragma once

#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

/// Finds the temporaries: storages that only the recording can reach, and whose old contents it
/// never reads. Adds them to `Recording::scratch`. Those whose addresses are not fixed move into
/// shared storages, called slabs, where a temporary reuses the bytes of another that is no longer
/// needed.
void pack_temporaries(Recording& recording, DeviceState& device);

}  // namespace ferry::detail
