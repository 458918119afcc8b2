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
  /// With `is_fine`, slices of a tensor stay apart unless they overlap, so that each can come and
  /// go by itself. Otherwise neighbours share a block, which makes for fewer.
  Layout(const Recording& recording, DeviceState& device, std::size_t room, bool is_fine);

  std::size_t size() const noexcept;

  std::vector<Item> items;
  /// For each operand of each step.
  std::vector<std::vector<std::size_t>> item_of;
};

}  // namespace ferry::detail
