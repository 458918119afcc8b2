// What generated kernels need to know of a device, and compiling them for it.
#pragma once

#include <string>

#include "ferry/ferry.h"

namespace ferry::ops::gpu {

struct Target {
  /// The device is CUDA's or OpenCL's.
  explicit Target(const Device& device);

  bool is_cuda;
  /// Threads run in warps of 32, which can exchange values without a barrier.
  bool is_nvidia;
  /// A block's threads run one after another, so to share a row among them would gain nothing.
  bool is_serial;
  std::int64_t units;
  std::int64_t most_threads;  // In a block. A power of two.
};

/// Compiles `source` after prelude.cl. No product is fused with a sum, so the same step gives the
/// same bits in each copy that unrolling makes of it.
Kernel compile(const Device& device, const std::string& source, const char* name);

}  // namespace ferry::ops::gpu
