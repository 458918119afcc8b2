// One device's copy of a storage, or of part of it.
#pragma once

#include <memory>

#include "ferry/framework/detail/device_state.h"
#include "ferry/tensor/detail/cell_map.h"

namespace ferry::detail {

/// Takes its block from the device's pool, and gives it back with the work still on it.
/// `cells` is guarded by the storage's lock; the rest never changes.
struct Copy {
  Copy(DeviceState& device, Range extent, Timeline& stream);
  ~Copy();
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  /// The parts of `ranges` that are current here. The others are left in `ranges`.
  Ranges take_current(Ranges& ranges) const;
  /// Stops trusting what failed transfers brought.
  void forget_failed_fetches(Range range);

  const std::shared_ptr<DeviceState> device;
  const Range extent;
  CellMap cells;
  std::unique_ptr<Block> block;
};

}  // namespace ferry::detail
