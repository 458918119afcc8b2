// Finding out which backend can copy between two devices, and calling it.
#pragma once

#include "ferry/tensor/detail/movement/regions.h"
#include "ferry/tensor/detail/residency/copy.h"

namespace ferry::detail {

/// Below this many bytes, going to another stream would cost more than the copy.
inline constexpr std::size_t kLeastWorthAStream = std::size_t{64} << 10;

DeviceState& host_state();

/// The host's default stream runs in whichever thread uses it.
inline Timeline& calling_thread() { return *host_state().default_stream()->timeline; }

/// Asks the source's `sync_out`, then the target's `sync_in`, the first time for each pair.
Route find_route(const Copy& source, const Copy& target);

/// Whether the device can copy from its own memory to its own.
bool copies_within(DeviceState& device);

/// The two ends of a copy, and the way between them.
struct Link {
  /// The device whose backend and stream do the copying.
  DeviceState& runner() const noexcept { return route == Route::kSourcePushes ? from : to; }

  /// Gives the copy to the backend, on a stream of the runner. Throws `kNoMemorySyncRoute`.
  void enqueue(const boost::any& source, const boost::any& target, const Regions& regions,
               IStream& stream) const;

  DeviceState& from;
  DeviceState& to;
  Route route;
};

/// Throws `kNoMemorySyncRoute` if there is none.
Link link_between(const Copy& source, const Copy& target);

}  // namespace ferry::detail
