// Which copy serves an access, and how much of the storage a new one is for.
#pragma once

#include <optional>

#include "ferry/tensor/detail/residency/frame.h"
#include "ferry/tensor/detail/residency/residents.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

struct Placed {
  Copy& copy;
  /// It is new, and the device has other copies of the storage, which it may make needless.
  bool has_siblings = false;
};

/// Finds or allocates a copy on `device` that holds `bytes`. It binds `claim` to it. Without one,
/// the caller must have a claim that keeps the copies of those bytes from being evicted.
Placed place(Storage& storage, DeviceState& device, const Footprint& bytes, Requester& requester,
             std::optional<ClaimId> claim = std::nullopt);

/// The same for a copy that suits `frame`.
Placed place_in(const Frame& frame, Storage& storage, DeviceState& device, Requester& requester,
                ClaimId claim);

/// A footprint that holds all of `pieces`, which lie in `within`.
Footprint cover(const Pieces& pieces, const Footprint& within);

}  // namespace ferry::detail
