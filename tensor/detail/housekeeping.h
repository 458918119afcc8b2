// What can be done to a tensor besides accessing it. See handle_base.h for the contracts.
#pragma once

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

void prefetch(const Elements& elements, const Place& place);
void write_back(const Elements& elements, const CallSite& site);
void discard(const Elements& elements);
/// For a graph that runs in parts, whose claims keep accesses away from `bytes` but not other
/// threads' evictions. An eviction counts on the bytes that it has planned to save, so if one is
/// under way, this does nothing.
void discard_unless_moving(Storage& storage, const Footprint& bytes);
bool is_current(const Elements& elements, const DeviceState& device);

}  // namespace ferry::detail
