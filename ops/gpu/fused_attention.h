// Attention on CUDA with no scores in memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferry/backends/cuda/device_info.h"
#include "ferry/ops/detail/attention_work.h"

namespace ferry::ops::gpu {

using detail::AttentionWork;

/// Which form of fused_attention.cu suits some work, and how the work is shared out.
struct AttentionPlan {
  /// Empty if no form does.
  static std::optional<AttentionPlan> of(const AttentionWork& work, const cuda::DeviceInfo& card);

  /// The definitions that tiles.cu asks for.
  std::string settings() const;
  std::string source() const;
  std::vector<std::string> options() const;

  DType dtype;
  bool uses_groups;
  int depth, keys;  // Of a tile.
  int threads, blocks_on_a_unit;
  std::int64_t bands, splits;
};

/// Blocks and throws as `launch` does, and has then not changed the output.
void attend(const Stream& stream, const AttentionWork& work, const AttentionPlan& plan);

}  // namespace ferry::ops::gpu
