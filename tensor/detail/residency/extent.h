// How much of a storage a new copy is for.
#pragma once

#include "ferry/tensor/detail/residency/copy_table.h"

namespace ferry::detail {

struct ChosenExtent {
  Footprint extent;
  /// For `Copy::growths`.
  std::uint8_t growths = 0;
};

/// For a new copy on `device` that must hold `bytes` of a storage of `size`. If it has rows, their
/// width is a multiple of `element_size`, because an access counts its strides in elements. It also
/// updates the device's `Holding::churn`. Call it under the storage's lock.
ChosenExtent choose_extent(CopyTable& copies, DeviceState& device, const Footprint& bytes,
                           std::size_t size, std::size_t element_size);

/// The smallest that is worth having: slices smaller than the pool's smallest block share one.
Footprint least_extent(const Footprint& bytes, std::size_t size);

}  // namespace ferry::detail
