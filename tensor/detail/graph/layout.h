// The blocks that a graph's operands lie in.
#pragma once

#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

/// Bytes of a storage that a launch keeps in one block on one device, and so uploads and evicts
/// together.
struct Item {
  Storage* storage;
  DeviceState* device;
  Frame frame;
  /// The bytes of one of its operands. Claiming them is enough to hold the item's copy.
  Footprint used = {};
  /// The bytes that it takes of the graph's device's room. Zero for borrowed memory and for other
  /// devices.
  std::size_t size = 0;
};

struct Layout {
  /// Which slices of a tensor share a block: those that are near each other, those that overlap, or
  /// only equal ones. Sharing means fewer blocks and no copies between them, but a slice can then
  /// not be evicted by itself.
  enum class Joins { kNeighbours, kOverlaps, kEquals };

  Layout(const Recording& recording, DeviceState& device, std::size_t room, Joins joins);

  std::size_t size() const noexcept;
  /// The total size of the items that `step` uses.
  std::size_t size_for(std::size_t step) const;

  std::vector<Item> items;
  /// `item_of[step][operand]` is an index into `items`.
  std::vector<std::vector<std::size_t>> item_of;
};

}  // namespace ferry::detail
