// Getting a block from a device's pool, by evicting if it has no room.
#pragma once

#include "ferry/tensor/detail/residency/residents.h"

namespace ferry::detail {

/// A block of at least `search.size` bytes. It may be an evicted copy's, with that copy's save
/// still in flight. Throws `kOutOfMemory`, or the error that kept a copy from being evicted.
std::unique_ptr<Block> obtain_block(DeviceState& device, Search& search);

/// Evicts what it can until the device is within its budget.
void evict_to_budget(DeviceState& device);

}  // namespace ferry::detail
