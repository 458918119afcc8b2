// The user's permission to pin an allocation, and unpinning it before the memory is freed.
#pragma once

#include <memory>
#include <span>

#include "ferry/backends/native/flat_box.h"

namespace ferry::detail {

/// Allows `box` to be pinned until the result is destroyed. The result keeps `owner` alive. The box
/// lies in `allocation`, and boxes in the same allocation share its pins. An allocation is not
/// pinned if it shares a page with another that already has permission.
///
/// A backend may put off unpinning, and keeps the owner alive meanwhile. With no owner, destroying
/// an allocation's last result unpins at once. Otherwise the address could be reused while the
/// driver still copied to and from the old pages.
std::shared_ptr<const void> allow_pinning(native::FlatBox& box,
                                          std::span<const std::byte> allocation,
                                          std::shared_ptr<const void> owner);

}  // namespace ferry::detail
