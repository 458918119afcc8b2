// Chooses how a call's points are spread over a device's threads.
#pragma once

#include "ferry/kernels/detail/operands.h"
#include "ferry/kernels/detail/variant.h"

namespace ferry::detail::portable {

/// What matters here about a device.
struct Target {
  explicit Target(const Hardware& hardware);

  bool is_cuda;
  bool is_nvidia;
  /// It is a CPU whose driver runs each block as a plain loop on one core.
  bool walks;
  std::int64_t units;
  std::int64_t most_threads;  // In a block. It is lowered for a kernel that cannot have as many.
};

using ViewStrides = std::array<std::int64_t, kMostViewAxes>;

struct Plan {
  /// `operands` are open, and `strides` has those of each view.
  Plan(const Call& call, const Target& target, const Operands& operands,
       std::span<const ViewStrides> strides);

  Variant variant;
  LaunchConfig config;
  std::array<std::int64_t, 3> extents{1, 1, 1};  // By `Axis`.
};

/// The most blocks that a reduction's plan can have.
std::int64_t most_blocks_to_reduce(const Call& call, const Target& target);

/// The room of a view's copy in shared memory.
inline std::size_t bytes_of_copy(const HandleBase& view) { return (view.size_bytes() + 7) / 8 * 8; }

}  // namespace ferry::detail::portable
