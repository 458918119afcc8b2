#include "ferry/backends/cuda/detail/box_launcher.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ferry/backends/cuda/detail/own_kernel.h"
#include "ferry/backends/native/detail/box_shapes.h"

namespace ferry::cuda::detail {
namespace {

using ferry::detail::part_of;

// Enough to fill any card several times. Beyond this, each thread moves more than one word.
constexpr std::size_t kMostBlocks = 16384;
// Starting this many blocks that have nothing to do costs about as much as another launch.
constexpr std::size_t kMostIdleBlocks = 4096;
// With a shorter side than this, most of a tile would be empty.
constexpr std::size_t kShortestTiledSide = 8;

std::size_t divide_up(std::size_t count, std::size_t unit) { return (count + unit - 1) / unit; }

}  // namespace

std::size_t word_bytes(const PitchedRegion& box) noexcept {
  return std::size_t{1} << std::countr_zero(kLargestWord | box.source_offset | box.target_offset |
                                            box.width | box.rows.source_pitch |
                                            box.rows.target_pitch | box.planes.source_pitch |
                                            box.planes.target_pitch);
}

bool BoxLauncher::add(const PitchedRegion& box) {
  if (box.width > kMostWords) return false;

  const PitchedRegion::Axis& rows = box.rows;
  const PitchedRegion::Axis& planes = box.planes;
  const std::size_t word = word_bytes(box);
  const std::size_t words = box.width / word * rows.count * planes.count;
  if (words > kMostWords) {
    const auto axis = planes.count > rows.count ? &PitchedRegion::planes : &PitchedRegion::rows;
    const std::size_t count = (box.*axis).count;
    return add(part_of(box, axis, 0, count / 2)) && add(part_of(box, axis, count / 2, count));
  }

  const BoxJob job{box.source_offset,
                   box.target_offset,
                   rows.source_pitch,
                   rows.target_pitch,
                   planes.source_pitch,
                   planes.target_pitch,
                   static_cast<std::uint32_t>(word),
                   static_cast<std::uint32_t>(box.width / word),
                   static_cast<std::uint32_t>(rows.count),
                   static_cast<std::uint32_t>(words)};
  if (box.width == word && rows.target_pitch == word && planes.source_pitch == word &&
      std::min(rows.count, planes.count) >= kShortestTiledSide) {
    const std::size_t side = tile_side(word);
    return add_job(job, transposing_kernel(word),
                   divide_up(rows.count, side) * divide_up(planes.count, side));
  }
  return add_job(job, kAnyBoxKernel, std::min(divide_up(words, kBoxThreads), kMostBlocks));
}

bool BoxLauncher::add_job(const BoxJob& job, std::size_t number, std::size_t blocks) {
  static_assert(std::tuple_size_v<decltype(ContextState::box_kernels)> == kBoxKernels);
  if (!kernels_[number].has_value()) {
    kernels_[number] = own_kernel(context_, context_.box_kernels[number], kBoxKernelName,
                                  [number] { return box_kernel_ptx(number); });
  }
  CUfunc_st* const kernel = *kernels_[number];
  if (!kernel) return false;

  // Every job of a launch gets as many blocks as the largest needs.
  const std::size_t idle = (count_ + 1) * std::max(most_blocks_, blocks) - (busy_blocks_ + blocks);
  if (kernel != kernel_ || count_ == jobs_.size() || idle > kMostIdleBlocks) flush();
  kernel_ = kernel;
  jobs_[count_++] = job;
  most_blocks_ = std::max(most_blocks_, blocks);
  busy_blocks_ += blocks;
  return true;
}

void BoxLauncher::flush() {
  if (count_ == 0) return;
  busy_blocks_ = 0;
  void* argument = &jobs_;
  context_.check(
      driver().cuLaunchKernel(kernel_, std::exchange(most_blocks_, 0), std::exchange(count_, 0), 1,
                              kBoxThreads, 1, 1, 0, stream_, &argument, nullptr),
      "cuLaunchKernel of Ferry's pitched copy");
}

}  // namespace ferry::cuda::detail
