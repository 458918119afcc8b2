// The blocks that a graph's operands lie in.
#pragma once

#include "ferry/tensor/detail/graph/recording.h"

namespace ferry::detail {

/// Some bytes of a storage on one device, which a launch brings and evicts as one.
struct Item {
  Storage* storage;
  DeviceState* device;
  Frame frame;
  /// Some of its bytes that a step uses.
  Footprint used = {};
  /// What it takes of the room on the graph's device.
  std::size_t size = 0;
};

struct Layout {
  /// Which slices of a tensor share a block. Sharing makes for fewer blocks, and for no copies
  /// between them, but then a slice cannot come and go by itself.
  enum class Joins { kNeighbours, kOverlaps, kEquals };

  Layout(const Recording& recording, DeviceState& device, std::size_t room, Joins joins);

  std::size_t size() const noexcept;
  /// Of the items that a step needs at once.
  std::size_t size_for(std::size_t step) const;

  std::vector<Item> items;
  /// For each operand of each step.
  std::vector<std::vector<std::size_t>> item_of;
};

}  // namespace ferry::detail
