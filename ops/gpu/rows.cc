// The neural-network operations on CUDA.
#include <algorithm>

#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {
namespace {

/// A block for each row. With many rows, its threads fill their 16 registers; with few, they spread
/// out.
LaunchConfig by_rows(const AnyTensor& x, std::int64_t columns) {
  const std::int64_t rows = static_cast<std::int64_t>(x.size()) / columns;
  return {rows,
          std::min<std::int64_t>(512, 32 * blocks_for(columns, rows > 128 ? 32 * 16 : 32 * 4))};
}

bool softmax(const Stream& stream, const Softmax& op) {
  launch(stream, fixed_kernel(stream, op.x.dtype(), op.logarithm ? "log_softmax" : "softmax"),
         by_rows(op.x, op.columns), read(op.x), write_only(op.out), op.columns);
  return true;
}

bool layer_norm(const Stream& stream, const LayerNorm& op) {
  const std::int64_t columns = op.gain.shape()[0];
  launch(stream, fixed_kernel(stream, op.x.dtype(), "layer_norm"), by_rows(op.x, columns),
         read(op.x), read(op.gain), read(op.bias), write_only(op.out), columns, op.epsilon);
  return true;
}

/// Only where the work takes less time than the launch that fusing it saves.
bool cross_entropy(const Stream& stream, const CrossEntropy& op) {
  const std::int64_t rows = op.logits.shape()[0];
  const std::int64_t classes = op.logits.shape()[1];
  if (rows > 512 || classes > 32) return false;
  launch(stream, fixed_kernel(stream, op.out.dtype(), "cross_entropy"),
         {1, 32 * blocks_for(rows, 32)}, read(op.logits), read(op.labels), write_only(op.out),
         static_cast<int>(rows), static_cast<int>(classes), static_cast<int>(op.gradient));
  return true;
}

bool embedding(const Stream& stream, const Embedding& op) {
  launch(stream, fixed_kernel(stream, op.out.dtype(), "embedding"), {op.ids.size(), 128},
         read(op.table), read(op.ids), write_only(op.out), op.table.shape()[0],
         op.table.shape()[1]);
  return true;
}

bool attention(const Stream& stream, const Attention& op) {
  const std::int64_t width = op.out.shape()[1];
  if (width / op.heads > 256 || op.heads > 65535) return false;
  launch(stream, fixed_kernel(stream, op.out.dtype(), "attention"),
         {{op.out.shape()[0], op.heads}, 512}, read(op.qkv), read(op.past), write_only(op.fresh),
         write_only(op.out), op.past.shape()[0], width, static_cast<int>(width / op.heads));
  return true;
}

[[gnu::constructor(102)]] void add_implementations() {
  implement<Softmax>("cuda", or_decline(softmax));
  implement<LayerNorm>("cuda", or_decline(layer_norm));
  implement<CrossEntropy>("cuda", or_decline(cross_entropy));
  implement<Embedding>("cuda", or_decline(embedding));
  implement<Attention>("cuda", or_decline(attention));
}

}  // namespace
}  // namespace ferry::ops::gpu
