// One batched copy between two devices that have a route, ordered like any other access.
#pragma once

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

struct Site {
  Storage& storage;
  Copy& copy;
  /// Where in this storage the transfer's byte 0 lies.
  std::size_t origin = 0;

  Range place(Range range) const noexcept { return {range.begin + origin, range.end + origin}; }
};

/// Enqueues the copy of `ranges`, which are current in `source`, and makes them current in
/// `target`. It runs on `preferred` if that stream's backend is the one that copies, else on a
/// stream of the core's. The caller's claims keep writers and other fetches away.
void transfer(const Site& source, const Site& target, const Ranges& ranges, Timeline* preferred);

}  // namespace ferry::detail
