// What can be done to a tensor besides accessing it. See tensor_base.h for the contracts.
#pragma once

#include "ferry/tensor/detail/view.h"

namespace ferry::detail {

void prefetch(const View& view, const Place& place);
void write_back(const View& view, const CallSite& site);
void discard(const View& view);
bool is_current(const View& view, const DeviceState& device);
/// `fresh` is as large as the view, and nobody else has it yet.
void clone_into(const View& view, Storage& fresh, const CallSite& site);

}  // namespace ferry::detail
