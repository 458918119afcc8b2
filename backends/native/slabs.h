// Small pieces of host memory.
#pragma once

#include <cstddef>
#include <memory>

#include "ferry/backends/native/pages.h"

namespace ferry::detail {

#ifdef __SANITIZE_ADDRESS__
inline constexpr std::size_t kLargestInSlab = 0;  // So that overruns are seen.
#else
inline constexpr std::size_t kLargestInSlab = std::size_t{16} << 10;
#endif

struct SlabPiece {
  /// The slab's. The piece is given back when the last copy of this goes.
  std::shared_ptr<Pages> pages;
  std::byte* data;
};

/// Pinning works on whole pages and costs about the same for one as for many, so small boxes share
/// a slab. A slab has pieces of one size, and a freed piece is used again before a new slab is
/// made. So a box that lives long keeps no more than its own piece from others. Throws
/// `kOutOfMemory`.
SlabPiece take_from_slab(std::size_t bytes);

}  // namespace ferry::detail
