// Causal attention for a few tokens on CUDA, in one kernel.
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {
namespace {

bool attention(const Stream& stream, const Attention& op) {
  const std::int64_t width = op.out.shape()[1];
  // This kernel reads all the keys once for each token, so matrix products are faster for many
  // tokens.
  if (width / op.heads > 256 || op.heads > 65535 || op.out.shape()[0] > 128) return false;
  launch(stream, fixed_kernel(stream, op.out.dtype(), "attention"),
         {{op.out.shape()[0], op.heads}, 512}, read(op.qkv), read(op.past), write_only(op.fresh),
         write_only(op.out), op.past.shape()[0], width, static_cast<int>(width / op.heads));
  return true;
}

[[gnu::constructor(102)]] void implement_attention() {
  implement<Attention>("cuda", or_decline(attention));
}

}  // namespace
}  // namespace ferry::ops::gpu
