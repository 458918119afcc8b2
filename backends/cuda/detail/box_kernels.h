// The text of the kernels that copy boxes, and the layout of their argument.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>

#include "ferry/backends/cuda/detail/driver.h"

namespace ferry::cuda::detail {

/// A box whose addresses, pitches and width are all multiples of `word_bytes`.
struct BoxJob {
  Address source;
  Address target;
  std::uint64_t source_row_pitch;
  std::uint64_t target_row_pitch;
  std::uint64_t source_plane_pitch;
  std::uint64_t target_plane_pitch;
  std::uint32_t word_bytes;
  std::uint32_t words_in_row;
  std::uint32_t rows;
  std::uint32_t words;
};

/// The argument of each kernel, within the 4 KiB that every card takes. A block's y picks its job.
using BoxJobs = std::array<BoxJob, 63>;

inline constexpr unsigned kBoxThreads = 256;
inline constexpr std::size_t kLargestWord = 16;
/// The kernels count in 32 bits.
inline constexpr std::size_t kMostWords = std::size_t{1} << 31;

/// A transposing kernel needs a block for each square tile with this many words on a side.
constexpr unsigned tile_side(std::size_t word_bytes) { return word_bytes <= 4 ? 64 : 32; }

// The kernels are numbered, and each is a module of its own, so that only those in use are
// compiled.

/// Copies any job, with any number of blocks.
inline constexpr std::size_t kAnyBoxKernel = 0;

/// Copies jobs whose rows are one word, with the planes adjacent in the source and the rows
/// adjacent in the target.
constexpr std::size_t transposing_kernel(std::size_t word_bytes) {
  return 1 + std::countr_zero(word_bytes);
}

inline constexpr std::size_t kBoxKernels = transposing_kernel(kLargestWord) + 1;
inline constexpr char kBoxKernelName[] = "ferry_copy_boxes";

std::string box_kernel_ptx(std::size_t kernel);

}  // namespace ferry::cuda::detail
