// One way of compiling a kernel for a device. A kernel has several, for different shapes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferry/kernels/detail/program.h"

namespace ferry::detail::portable {

/// On a device, x is the last axis of the range, y the one before, and z all the rest.
enum Axis : std::uint8_t { kX, kY, kZ };

/// The raw bytes of a `Variant` are its key in the list of compiled kernels, so it must have no
/// padding.
struct Variant {
  struct View {
    /// The first parameter that is the very same view. They share a pointer, so that in-place work
    /// can still promise that no two pointers overlap.
    std::uint8_t same_as;
    bool is_contiguous;  // Its last stride is 1.
    /// A thread loads its points' elements before it runs the body on them, and stores them after.
    bool is_staged;
    /// If not zero, each block accumulates in this many copies of its own, in shared memory.
    std::uint8_t copies;
    /// If not zero, it is read in aligned chunks of this many elements, which a stencil's points
    /// share. A thread's first point is `phase` elements into one.
    std::uint8_t chunk;
    std::uint8_t phase;
  };

  std::string_view key(std::size_t parameters) const {
    return {reinterpret_cast<const char*>(this),
            offsetof(Variant, views) + parameters * sizeof(View)};
  }

  std::uint16_t most_threads = 1;
  /// The threads of a block along x, if `unroll[kX]` is more than one.
  std::uint16_t width = 0;
  /// How many neighbours along x a thread takes together, and loads in one instruction.
  std::uint8_t vector = 1;
  /// How many points, or vectors, a thread has along each axis. Those along y and z are neighbours.
  /// Those along x are a block's width apart, so that the threads of a block read neighbours.
  std::array<std::uint8_t, 3> unroll{1, 1, 1};
  // See split_loop.h.
  std::uint8_t lanes = 1;
  std::uint8_t passes = 1;
  /// For a CPU: a block is one thread, which walks through one run of the range.
  bool walks = false;
  /// The grid is smaller than the range, so each thread loops over several tiles.
  bool repeats = false;
  /// A thread's vectors are a whole grid's width apart instead of a block's, so that the last,
  /// partial round of the loop is spread evenly over the blocks.
  bool interleaves = false;
  /// Two different views overlap and one of them is written, so no pointer is `__restrict__`.
  bool has_overlaps = false;
  /// A reduction's blocks leave partial results, which the last block folds, or a second kernel.
  bool has_partials = false;
  /// This kernel only folds the partial results that a reduction's first kernel left.
  bool is_second_kernel = false;
  std::array<View, kMostParameters> views;  // Only those of the parameters are set.
};

}  // namespace ferry::detail::portable
