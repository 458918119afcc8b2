// The ways that cuDNN offers to compute a convolution.
#pragma once

#include <mutex>
#include <vector>

#include "ferry/ops/gpu/cudnn.h"
#include "ferry/ops/images/convolution.h"

namespace ferry::ops::images {

/// Plans name the operands by these numbers, and expect each at a multiple of `kCudnnAlignment`.
enum OperandId : std::int64_t { kIdOfX = 1, kIdOfWeights, kIdOfY, kIdOfBias, kIdOfResidual };
inline constexpr std::int64_t kCudnnAlignment = 16;

struct CudnnPlan {
  CudnnPlan(gpu::cudnn::Description plan, std::size_t bytes, bool fuses)
      : description(std::move(plan)), workspace_bytes(bytes), is_fused(fuses) {}

  gpu::cudnn::Description description;
  std::size_t workspace_bytes;
  bool is_fused;  // It does the epilogue too.
  /// cuDNN does not promise that two threads can use one plan at once.
  std::mutex in_use;
};

/// The most promising that keep the precision that `op` asks for. There may be none.
std::vector<std::shared_ptr<CudnnPlan>> cudnn_plans(const Stream& stream, const Convolution& op,
                                                    Order order, bool is_fused,
                                                    std::size_t most_workspace);

}  // namespace ferry::ops::images
