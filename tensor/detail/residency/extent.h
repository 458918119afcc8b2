// How much of a storage a new copy is for.
#pragma once

#include "ferry/tensor/detail/residency/copy_table.h"

namespace ferry::detail {

struct ChosenExtent {
  Footprint extent;
  /// For `Copy::growths`.
  std::uint8_t growths = 0;
};

/// Chooses the extent of a new copy on `device` that must hold `bytes` of a storage of `size`
/// bytes. If the extent has rows, their width is a multiple of `element_size`, because an access
/// counts its strides in elements. Also updates the device's `Holding::churn`. Call it under the
/// storage's lock.
ChosenExtent choose_extent(CopyTable& copies, DeviceState& device, const Footprint& bytes,
                           std::size_t size, std::size_t element_size);

/// The smallest extent that is worth allocating for `bytes`. Slices smaller than the pool's
/// smallest block are widened to fill one, so that neighbours share it.
Footprint least_extent(const Footprint& bytes, std::size_t size);

}  // namespace ferry::detail
