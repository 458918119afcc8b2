// Finding out which backend can copy between two devices, and calling it.
#pragma once

#include "ferry/tensor/detail/movement/regions.h"
#include "ferry/tensor/detail/residency/copy.h"

namespace ferry::detail {

/// Below this many bytes, going to another stream would cost more than the copy.
inline constexpr std::size_t kLeastWorthAStream = std::size_t{64} << 10;

DeviceState& host_state();

/// The timeline of the host's default stream, whose work runs at once in the calling thread.
inline Timeline& calling_thread() { return *host_state().default_stream()->timeline; }

/// Which backend can copy from `source` to `target`. The first time for a pair of devices, it tries
/// the source's `sync_out` and then the target's `sync_in`.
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

/// Throws `kNoMemorySyncRoute` if neither backend can copy from `source` to `target`.
Link link_between(const Copy& source, const Copy& target);

}  // namespace ferry::detail
