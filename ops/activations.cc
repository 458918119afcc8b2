#include "ferry/ops/nn.h"

#include <cmath>
#include <numbers>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
using detail::Apart;
using detail::Checks;
using detail::last_extent;

Expr activate(Activation activation, Expr x) {
  switch (activation) {
    case Activation::kRelu:
      return maximum(std::move(x), 0.0);
    case Activation::kSigmoid:
      return sigmoid(std::move(x));
    case Activation::kTanh:
      return tanh(std::move(x));
    case Activation::kGelu:
      return gelu(std::move(x));
    case Activation::kNone:
      break;
  }
  return x;
}

Expr activation_gradient(Activation activation, const Expr& x, Expr dy) {
  switch (activation) {
    case Activation::kRelu:
      return select(less(0.0, x), dy, 0.0);
    case Activation::kSigmoid:
      return std::move(dy) * sigmoid(x) * sigmoid(-x);
    case Activation::kTanh:
      return std::move(dy) * (1.0 - tanh(x) * tanh(x));
    case Activation::kGelu: {
      // gelu(x) = x sigmoid(u), which is flat in the last bit beyond 20.
      const double scale = 2 * std::sqrt(2 * std::numbers::inv_pi);
      const Expr near = minimum(maximum(x, -20.0), 20.0);
      const Expr u = near * (near * near * (0.044715 * scale) + scale);
      return std::move(dy) * sigmoid(u) *
             (sigmoid(-u) * near * (near * near * (3 * 0.044715 * scale) + scale) + 1.0);
    }
    case Activation::kNone:
      break;
  }
  return dy;
}

void linear(const StreamAt& stream, const AnyTensor& x, const AnyTensor& weights,
            const AnyTensor& bias, const AnyTensor& out, const LinearOptions& options) {
  Checks("linear", {&x, &weights, &bias, &out}, Checks::Needs::kOneReal)
      .shapes(x.shape().rank() == 2 && weights.shape().rank() == 2 &&
                  x.shape()[1] == weights.shape()[0] && bias.shape() == Shape{weights.shape()[1]} &&
                  out.shape() == Shape{x.shape()[0], bias.size()},
              "x of [rows, in], weights of [in, out], bias of [out] and an output of [rows, out]");
  if (out.size() == 0) return;
  const GemmOptions plain{.beta = options.accumulate ? 1.0 : 0.0};
  if (try_run(stream, Linear{{Apart(x, out), Apart(weights, out), out, plain, 1, out.shape()[0],
                              out.shape()[1], x.shape()[1]},
                             Apart(bias, out),
                             options.activation})) {
    return;
  }
  const AnyTensor product(out.dtype(), out.shape(), "linear's product");
  gemm(stream, x, weights, product);
  Expr result = activate(options.activation, Expr(product) + bias);
  if (options.accumulate) result = std::move(result) + out;
  assign(stream, out, result);
}

void causal_attention(const StreamAt& stream, const AnyTensor& qkv, std::int64_t heads,
                      const AnyTensor& cache, std::int64_t position, const AnyTensor& out) {
  const Checks checks("causal_attention", {&qkv, &cache, &out}, Checks::Needs::kOneReal);
  const std::int64_t width = last_extent(out.shape());
  checks.shapes(out.shape().rank() == 2 && cache.shape().rank() == 2 && qkv.shape().rank() == 2 &&
                    qkv.shape()[0] == out.shape()[0] && qkv.shape()[1] == 3 * width &&
                    cache.shape()[1] == 2 * width && heads > 0 && width % heads == 0,
                "[tokens, 3 * width], [capacity, 2 * width] and [tokens, width], in whole heads");
  checks.shapes(position >= 0 && position <= cache.shape()[0] - out.shape()[0],
                "room in the cache from its position");
  if (out.overlaps(cache))
    throw Error(ErrorCode::kInvalidArgument, "causal_attention: the output overlaps the cache");
  if (out.size() == 0) return;
  run(stream, Attention{Apart(qkv, qkv.overlaps(out) ? out : cache), cache.slice(0, position),
                        cache.slice(position, position + out.shape()[0]), out, heads});
}

}  // namespace ferry::ops
