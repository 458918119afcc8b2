// What generated kernels need to know of a device, and compiling them for it.
#pragma once

#include <string>

#include "ferry/ferry.h"

namespace ferry::ops::gpu {

struct Target {
  /// The device is CUDA's or OpenCL's.
  static Target of(const Device& device);

  /// prelude.cl, which every generated source follows.
  std::string prelude() const;
  /// The compiler's options. They forbid fused multiply-adds, so that a step gives the same bits in
  /// each copy that unrolling makes of it. The kernel must begin with TAKE_TURN.
  std::vector<std::string> options() const;

  bool is_cuda;
  /// Threads run in warps of 32, which can exchange values without a barrier.
  bool is_nvidia;
  /// A block's threads run one after another, so to share a row among them would gain nothing.
  bool is_serial;
  std::int64_t units;
  std::int64_t most_threads;  // In a block. A power of two.
  /// The most elements of a row that one thread may take. Mesa's llvmpipe silently ends all of a
  /// thread's loops once they have made 65,535 turns between them.
  std::int64_t longest_walk = INT64_MAX / 2;
};

/// The device is CUDA's or OpenCL's.
bool has_doubles(const Device& device);

}  // namespace ferry::ops::gpu
