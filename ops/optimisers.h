// Updates of a parameter from its gradient, each in one pass, with PyTorch's formulas.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks, what it
// throws and which types it takes. All tensors of a call have one shape, and a 16-bit parameter may
// have float32 state.
#pragma once

#include "ferry/ops/expression.h"

namespace ferry::ops {

/// Options for `sgd`, with the meanings that PyTorch gives them.
struct SgdOptions {
  double momentum = 0.9;    ///< The share of the velocity that each step keeps.
  double weight_decay = 0;  ///< This multiple of the parameter is added to the gradient.
  bool nesterov = false;    ///< Whether to use Nesterov's momentum.
};

/// One step of gradient descent with momentum.
///
/// It sets `velocity = momentum * velocity + gradient`, and then `parameter -= rate * velocity`.
/// Fill `velocity` with zeros before the first step. `rate` is a number, or a tensor of rank 0 so
/// that it can change between launches of a `Graph`.
///
/// Throws `kInvalidArgument` if `momentum` is negative, or `parameter` overlaps `velocity`.
FERRY_API void sgd(const StreamAt& stream, const AnyView& gradient, const AnyView& parameter,
                   const AnyView& velocity, const Expr& rate, const SgdOptions& options = {});

/// Options for `adam`, with the meanings that PyTorch gives them.
struct AdamOptions {
  double beta1 = 0.9;       ///< The share of `mean` that each step keeps.
  double beta2 = 0.999;     ///< The share of `mean_square` that each step keeps.
  double epsilon = 1e-8;    ///< Added to the denominator of the update.
  double weight_decay = 0;  ///< The strength of the decay towards 0.
  /// Whether the decay shrinks the parameter itself, as in AdamW. If not, it is added to the
  /// gradient.
  bool decoupled = false;
};

/// One step of Adam. `mean` and `mean_square` are the running moments of the gradient; fill them
/// with zeros before the first step. `step` counts from 1. Each of `rate` and `step` is a number,
/// or a tensor of rank 0 so that it can change between launches of a `Graph`.
///
/// Throws `kInvalidArgument` for a beta outside [0, 1), a negative `epsilon`, or a `step` that is a
/// number below 1, or if any two of `parameter`, `mean` and `mean_square` overlap.
FERRY_API void adam(const StreamAt& stream, const AnyView& gradient, const AnyView& parameter,
                    const AnyView& mean, const AnyView& mean_square, const Expr& rate,
                    const Expr& step, const AdamOptions& options = {});

}  // namespace ferry::ops
