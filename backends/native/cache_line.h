// The size of the host's cache lines, in bytes.
#pragma once

#include <cstddef>

namespace ferry::native {

inline constexpr std::size_t kCacheLine = 64;

}  // namespace ferry::native
