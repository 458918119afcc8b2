// Evicted copies whose write-back is not yet known to have succeeded.
//
// Such a copy keeps its cells, and its block is not overwritten unless the write-back succeeds. If
// it fails, the block is downloaded again, and the copy becomes a source on the host.
#pragma once

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// Forgets the departed copies that are known to be no longer needed.
void forget_departed(Storage& storage);

/// Downloads the departed copies that overlap `bytes` and whose save has failed, and blocks until
/// that is done. Returns whether there were any.
bool rescue_departed(Storage& storage, const Footprint& bytes);

/// Waits for the saves from `device`, and then calls `rescue_departed` and `forget_departed`.
void finish_departures(Storage& storage, const DeviceState& device);

/// The saves of the block's earlier owners, which must succeed before `copy` is overwritten. If one
/// has already failed, it first rescues that owner's bytes. The caller has a claim on the copy.
Stamps inherited_saves(Copy& copy);

}  // namespace ferry::detail
