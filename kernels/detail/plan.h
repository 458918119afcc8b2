// Chooses how a call's points are spread over a device's threads.
#pragma once

#include <limits>

#include "ferry/kernels/detail/operands.h"
#include "ferry/kernels/detail/variant.h"

namespace ferry::detail::portable {

inline constexpr std::int64_t kWarp = 32;
/// The shared memory that copies of views must leave for a reduction in the same kernel. It takes
/// eight bytes for each of up to 1,024 threads, then a counter and some padding.
inline constexpr std::int64_t kSharedBytesToReduce = 9 << 10;

/// The properties of a device that a plan depends on.
struct Target {
  Target(const Hardware& hardware, const Program& program);

  bool is_cuda;
  bool is_nvidia;
  /// The device is a CPU whose driver runs each block as a plain loop on one core. Each block then
  /// gets one thread, which walks through a contiguous part of the range.
  bool walks;
  std::int64_t units;         // Compute units, which CUDA calls multiprocessors.
  std::int64_t most_threads;  // In a block. It is lowered for a kernel that cannot have as many.
  /// What a block may use for copies of views. OpenCL promises 32 KiB, and a reduction needs some.
  std::int64_t shared_bytes = 24 << 10;
  /// For a reduction, the number of blocks that its buffer of partial results has room for.
  std::int64_t most_blocks = std::numeric_limits<std::int64_t>::max();
};

struct Plan {
  /// `operands` must be open, because the plan depends on their addresses and strides.
  Plan(const Call& call, const Target& target, const Operands& operands);

  Variant variant;
  LaunchConfig config;
  std::array<std::int64_t, 3> extents{1, 1, 1};  // By `Axis`.
  std::int64_t widest;                           // The most threads of a block along x.
  std::int64_t copied_elements = 0;              // In each block.
};

/// Gives each thread several points where that pays. In unrolling.cc.
void choose_unrolling(const Call& call, const Target& target, const Operands& operands, Plan& plan);

/// What `Target::most_blocks` should be for a reduction.
std::int64_t most_blocks_to_reduce(const Call& call, const Target& target);

}  // namespace ferry::detail::portable
