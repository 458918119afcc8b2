// Whether the host's side of a transfer is pinned, or should be.
#pragma once

#include "ferry/backends/native/flat_box.h"
#include "ferry/tensor/detail/movement/regions.h"

namespace ferry::detail {

/// The host's side of a transfer.
struct HostEnd {
  /// Whether one pin of the backend covers it all, so that nothing more need be done.
  bool is_in_one_pin(const IPinning& pinning) const;
  /// Counts the trip, pins the memory if that is worth its cost, and returns whether all of it is
  /// pinned. Without a pin, an `urgent` transfer would have to wait for other work or be relayed.
  bool try_to_pin(IPinning& pinning, bool urgent) const;
  /// Whether it is memory that Ferry pins, and no edge of a pin could ever lie within it.
  bool is_in_one_chunk() const;
  /// A backend cannot copy across the edge of a pin, so this splits the regions there.
  void split_at_pins() const;
  /// From its first byte to its last, in memory that Ferry pins.
  Range hull_in_pages() const;

  const native::FlatBox& box;
  const Side& side;
  Regions& regions;
};

}  // namespace ferry::detail
