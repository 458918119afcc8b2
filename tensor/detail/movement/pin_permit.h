// The user's leave to pin an allocation, and ending its pins before the memory is freed.
#pragma once

#include <memory>
#include <span>

#include "ferry/backends/native/flat_box.h"

namespace ferry::detail {

/// Lets `box` be pinned until the result, which keeps `owner`, is destroyed. The box lies in
/// `allocation`, and boxes that name the same one share its pins. One that has a page in common
/// with another allocation that is allowed already is left unpinned.
///
/// A backend may put off unpinning, and keeps the owner meanwhile. With no owner, the last result
/// for an allocation ends its pins as it is destroyed. Otherwise the address could be used
/// again while the driver still copied to and from the old pages.
std::shared_ptr<const void> allow_pinning(native::FlatBox& box,
                                          std::span<const std::byte> allocation,
                                          std::shared_ptr<const void> owner);

}  // namespace ferry::detail
