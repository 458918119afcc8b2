// Updates of a parameter from its gradient, each in one pass, with PyTorch's formulas.
//
// All tensors have one shape, and types as in nn.h: a 16-bit parameter may have float32 state. Fill
// the state with zeros before the first step. A rate or a step is a number, or a
// tensor of rank 0.
#pragma once

#include "ferry/ops/expression.h"

namespace ferry::ops {

struct SgdOptions {
  double momentum = 0.9;
  double weight_decay = 0;
  bool nesterov = false;
};

/// velocity = momentum velocity + gradient, and then parameter -= rate velocity.
FERRY_API void sgd(const StreamAt& stream, const AnyView& gradient, const AnyView& parameter,
                   const AnyView& velocity, const Expr& rate, const SgdOptions& options = {});

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  /// Whether the decay shrinks the parameter itself, as in AdamW, or is added to the gradient.
  bool decoupled = false;
};

/// `mean` and `mean_square` are the running moments of the gradient. `step` counts from 1.
FERRY_API void adam(const StreamAt& stream, const AnyView& gradient, const AnyView& parameter,
                    const AnyView& mean, const AnyView& mean_square, const Expr& rate,
                    const Expr& step, const AdamOptions& options = {});

}  // namespace ferry::ops
