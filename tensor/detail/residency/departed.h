// Evicted copies whose write-back is not yet known to have succeeded.
//
// Such a copy keeps its cells, and its block is not overwritten unless the write-back succeeds. If
// it fails, the block is downloaded again, and the copy becomes a source on the host.
#pragma once

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// Forgets the departed copies that are known to be no longer needed.
void forget_departed(Storage& storage);

/// Rescues those that overlap `bytes` and whose write-back has failed. Blocks for that. Returns
/// whether there were any.
bool rescue_departed(Storage& storage, const Footprint& bytes);

/// Waits for the write-backs from `device`, and then does both.
void finish_departures(Storage& storage, const DeviceState& device);

/// What work that overwrites `copy` must wait for the results of, because of the block's earlier
/// owners. If one's write-back has failed, rescues it first. The caller has a claim on the copy.
Stamps inherited_saves(Copy& copy);

}  // namespace ferry::detail
