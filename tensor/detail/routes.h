// Finding out which backend can copy between two devices.
#pragma once

#include <span>

#include "ferry/tensor/detail/copy.h"

namespace ferry::detail {

DeviceState& host_state();

inline Timeline& default_timeline(DeviceState& device) { return *device.default_stream().timeline; }

/// The host's default stream runs in whichever thread uses it.
inline Timeline& calling_thread() { return default_timeline(host_state()); }

/// Asks the source's `sync_out`, then the target's `sync_in`, the first time for each pair.
Route find_route(const Copy& source, const Copy& target);

/// The device whose backend and stream do the copying.
inline DeviceState& runner_of(Route route, const Copy& source, const Copy& target) noexcept {
  return *(route == Route::kSourcePushes ? source : target).device;
}

/// Makes the backend call of `route`, on a stream of its runner.
SyncResult call_route(Route route, const Copy& source, const Copy& target,
                      std::span<const Region> regions, IStream& stream);

[[noreturn]] void throw_no_route(const DeviceState& source, const DeviceState& target);

}  // namespace ferry::detail
