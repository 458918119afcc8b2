// Which copy serves an access, and how much of the storage a new one is for.
#pragma once

#include <optional>

#include "ferry/tensor/detail/residency/frame.h"
#include "ferry/tensor/detail/residency/residents.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

struct Placed {
  Copy& copy;
  /// True if the copy is new and the device has other copies of the storage, which `absorb_into`
  /// may be able to free.
  bool has_siblings = false;
};

/// Finds or allocates a copy on `device` that holds `bytes`, and binds `claim` to it. With no
/// `claim`, the caller must have another claim that keeps the copies of those bytes from being
/// evicted.
Placed place(Storage& storage, DeviceState& device, const Footprint& bytes, Requester& requester,
             std::optional<ClaimId> claim = std::nullopt);

/// As `place`, for a copy that `frame` accepts.
Placed place_in(const Frame& frame, Storage& storage, DeviceState& device, Requester& requester,
                ClaimId claim);

/// A footprint that holds all of `pieces`, which lie in `within`.
Footprint cover(const Pieces& pieces, const Footprint& within);

}  // namespace ferry::detail
