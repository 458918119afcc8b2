// Attention on CUDA with no scores in memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferry/backends/cuda/device_info.h"
#include "ferry/ferry.h"

namespace ferry::ops::gpu {

/// Checked arguments of `attention`, each with a batch axis. The output is not empty, and overlaps
/// no input.
struct AttentionWork {
  AnyView q, k, v, out;
  bool causal;
  double scale;
};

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

/// Returns false, having changed nothing, if the device, the work or the room does not allow it.
bool try_attend(const Stream& stream, const AttentionWork& work);

}  // namespace ferry::ops::gpu
