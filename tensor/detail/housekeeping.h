// What can be done to a tensor besides accessing it. See handle_base.h for the contracts.
#pragma once

#include "ferry/tensor/detail/elements.h"

namespace ferry::detail {

void prefetch(const Elements& elements, const Place& place);
void write_back(const Elements& elements, const CallSite& site);
void discard(const Elements& elements);
bool is_current(const Elements& elements, const DeviceState& device);

}  // namespace ferry::detail
