#include <cmath>
#include <numbers>

#include "ferry/ops/nn.h"

namespace ferry::ops {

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

}  // namespace ferry::ops
