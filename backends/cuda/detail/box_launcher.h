// Copying boxes with Ferry's own kernels, many to a launch.
#pragma once

#include <optional>

#include "ferry/backends/cuda/detail/box_kernels.h"
#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

/// The most bytes that a thread can move at once. The box's offsets are addresses.
std::size_t word_bytes(const PitchedRegion& box) noexcept;

/// Gathers boxes into launches. The context must be current.
class BoxLauncher {
 public:
  BoxLauncher(ContextState& context, CUstream_st* stream) : context_(context), stream_(stream) {}

  /// Takes a simplified box whose offsets are addresses that kernels can reach. False if the
  /// kernel cannot be had now, or one row is more than it can count. Then the caller must copy the
  /// box.
  bool add(const PitchedRegion& box);
  /// Launches what has been added and not yet launched.
  void flush();

 private:
  bool add_job(const BoxJob& job, std::size_t number, std::size_t blocks);

  ContextState& context_;
  CUstream_st* const stream_;
  // Each is asked for at most once, even if the answer is null.
  std::array<std::optional<CUfunc_st*>, kBoxKernels> kernels_;

  // The next launch.
  CUfunc_st* kernel_ = nullptr;
  unsigned count_ = 0;
  std::size_t most_blocks_ = 0;
  std::size_t busy_blocks_ = 0;
  BoxJobs jobs_;
};

}  // namespace ferry::cuda::detail
