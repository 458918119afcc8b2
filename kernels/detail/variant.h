// One way of compiling a kernel for a device. A kernel has several, for different shapes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ferry::detail::portable {

/// Boost.Preprocessor's limit on the length of a list.
inline constexpr std::size_t kMostParameters = 64;

/// On a device, x is the last axis of the range, y the one before, and z all the rest.
enum Axis : std::uint8_t { kX, kY, kZ };

/// Its bytes are its key in the device's cache of kernels, so it has no padding.
struct Variant {
  struct View {
    /// The first parameter that is the very same view. They share a pointer, so that in-place work
    /// can still promise that no two pointers overlap.
    std::uint8_t same_as;
    bool is_contiguous;  // Its last stride is 1.
    /// Its rows start at a multiple of this many elements, which one thread loads at once.
    std::uint8_t vector;
    bool is_copied;  // Each block accumulates in a copy of its own, in shared memory.
  };

  std::string_view key(std::size_t parameters) const {
    return {reinterpret_cast<const char*>(this),
            offsetof(Variant, views) + parameters * sizeof(View)};
  }

  std::array<char, 8> prefix{'p', 'o', 'r', 't', 'a', 'b', 'l', 'e'};
  std::uint64_t program = 0;
  std::uint16_t most_threads = 1;
  /// The distance along x between one thread's points: 1, or the width of a block.
  std::uint16_t step = 1;
  /// How many points each thread has along each axis.
  std::array<std::uint8_t, 3> unroll{1, 1, 1};
  std::uint8_t lanes = 1;  // See split_loop.h.
  /// For a CPU: a block is one thread, which walks through one run of the range.
  bool walks = false;
  /// The grid is smaller than the range, so threads go round again.
  bool repeats = false;
  bool has_overlaps = false;
  /// A reduction's blocks leave partial results, and a second kernel folds them.
  bool has_partials = false;
  bool is_second_kernel = false;
  std::array<View, kMostParameters> views;  // Only those of the parameters are set.
};

}  // namespace ferry::detail::portable
