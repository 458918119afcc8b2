// Whether the host's side of a transfer is pinned, or should be.
#pragma once

#include "ferry/backends/native/flat_box.h"
#include "ferry/tensor/detail/movement/regions.h"

namespace ferry::detail {

/// The host's side of a transfer.
struct HostEnd {
  /// Whether a single pin of this backend already covers all the regions.
  bool is_in_one_pin(const IPinning& pinning) const;
  /// Counts this transfer, pins the memory if that is worth its cost, and returns whether all of it
  /// is pinned. `urgent` says that without a pin, the transfer would have to wait for other work or
  /// be relayed.
  bool try_to_pin(IPinning& pinning, bool urgent) const;
  /// Whether Ferry may pin this memory and the regions lie in one chunk, so that no pin could ever
  /// begin or end among them.
  bool is_in_one_chunk() const;
  /// A backend cannot copy across the edge of a pin, so this splits the regions there.
  void split_at_pins() const;
  /// From the regions' first byte to their last, as offsets into the box's `Pages`. The box must
  /// have `Pages`.
  Range hull_in_pages() const;

  const native::FlatBox& box;
  const Side& side;
  Regions& regions;
};

}  // namespace ferry::detail
