// Freeing a copy without losing what it holds: on request, or to make room.
#pragma once

#include <functional>

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// These two are `Resident`'s, for a copy.
Resident::Status eviction_status(Copy& copy);
std::function<bool()> begin_eviction(Copy& copy);

/// Evicts those of the storage's copies on `device` that are not in use.
void evict_unused(Storage& storage, const DeviceState& device);

/// As `TensorBase::drop`.
void drop(Storage& storage, const DeviceState& device, const CallSite& site);

}  // namespace ferry::detail
