// What the backends' own kernels for `attention` are given.
#pragma once

#include "ferry/ferry.h"

namespace ferry::ops::detail {

/// Checked arguments of `attention`, each with a batch axis. The output is not empty, and overlaps
/// no input.
struct AttentionWork {
  std::size_t size_bytes() const {
    return q.size_bytes() + k.size_bytes() + v.size_bytes() + out.size_bytes();
  }

  AnyView q, k, v, out;
  bool causal;
  double scale;
  /// If given, an int64 of rank 0: the last key that the first query sees, in place of the one that
  /// `causal` implies. It leaves a key for each query.
  AnyView first_seen = {};
};

/// Runs `work` with the backend's fused kernel, or else as matrix products and jobs. `runs_tasks`
/// must be true for the stream's device.
void attend(const Stream& stream, const AttentionWork& work);

/// Checked arguments of `cached_attention` with a tensor for its position. No output overlaps
/// another operand.
struct CachedAttentionWork {
  AnyView q, k, v, keys, values, position, out, frequencies;
  double scale;
};

/// A problem is one key head of one sequence. Its rows are the queries of the `group` heads that
/// share it, query by query, so that its keys and values are read once for all of them.
struct AttentionSizes {
  explicit AttentionSizes(const AttentionWork& work)
      : key_heads(work.k.shape()[1]),
        problems(work.k.shape()[0] * key_heads),
        group(work.q.shape()[1] / key_heads),
        rows(work.q.shape()[2] * group),
        keys(work.k.shape()[2]),
        depth(work.k.shape()[3]),
        width(work.v.shape()[3]),
        seen_by_first(work.causal ? keys - work.q.shape()[2] + 1 : keys) {}

  std::int64_t key_heads, problems, group, rows, keys, depth, width;
  /// The keys that the first query sees. Each later one sees another, if any are left.
  std::int64_t seen_by_first;
};

}  // namespace ferry::ops::detail

// These return false, having changed nothing, if the device has no suitable kernel for the work or
// too little memory.
namespace ferry::ops {
namespace cpu {
/// Copies dense `rows` into `cache`, which has the same type, starting at the row that the int64
/// tensor `position` holds. A negative position copies nothing.
bool try_put_rows(const Stream& stream, const AnyView& rows, const AnyView& position,
                  const AnyView& cache);
bool try_attend(const Stream& stream, const detail::AttentionWork& work);
}  // namespace cpu
namespace gpu {
bool try_attend(const Stream& stream, const detail::CachedAttentionWork& work);
bool try_attend(const Stream& stream, const detail::AttentionWork& work);
}  // namespace gpu
}  // namespace ferry::ops
