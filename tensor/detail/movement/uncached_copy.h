// Filling a buffer that a device will read next.
#pragma once

#include <cstddef>

namespace ferry::detail {

/// As `memcpy`, but a long copy goes past the processor's caches. A device reads bytes that are
/// still in a core's cache at about half its usual rate.
void copy_uncached(const std::byte* source, std::byte* target, std::size_t size) noexcept;

}  // namespace ferry::detail
