#include "ferry/ops/optimisers.h"

#include <cmath>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/types.h"

namespace ferry::ops {
namespace {

using detail::Checks;
using detail::Result;

Expr decayed(const AnyView& gradient, const AnyView& parameter, double weight_decay) {
  return weight_decay == 0 ? Expr(gradient) : parameter * weight_decay + gradient;
}

/// Adam's bias corrections, which make up for the moments starting at zero: the factor for `mean`,
/// and the factor for the square root of `mean_square`.
std::array<Expr, 2> corrections(const Checks& checks, const Stream& stream, const Expr& step,
                                DType dtype, const AdamOptions& options) {
  if (const detail::Node& root = detail::Graph::root(step); root.op == detail::Op::kNumber) {
    const double count = root.number.real;
    checks.option(count >= 1, "a step of at least 1", count);
    return {1 / (1 - std::pow(options.beta1, count)),
            1 / std::sqrt(1 - std::pow(options.beta2, count))};
  }
  // 1 - beta^step, in a form that keeps its digits in float32 when beta is near 1.
  const auto share = [&](double beta) {
    const Expr t = tanh(cast(step, dtype) * (-std::log(beta) / 2));
    return 2.0 * t / (1.0 + t);
  };
  const AnyView first = AnyTensor(dtype, {}, "adam's correction"),
                second = AnyTensor(dtype, {}, "adam's correction");
  const Expr for_mean = 1.0 / share(options.beta1), for_root = 1.0 / sqrt(share(options.beta2));
  detail::evaluate(stream,
                   {"adam", {}, std::array{Result{first, for_mean}, Result{second, for_root}}});
  return {first, second};
}

}  // namespace

void sgd(const StreamAt& stream, const AnyView& gradient, const AnyView& parameter,
         const AnyView& velocity, const Expr& rate, const SgdOptions& options) {
  const Checks checks("sgd", {&gradient, &parameter, &velocity});
  checks.same_shapes();
  checks.outputs({&parameter, &velocity});
  checks.option(options.momentum >= 0, "a momentum of at least 0", options.momentum);
  const Expr slope = decayed(gradient, parameter, options.weight_decay);
  const Expr faster = velocity * options.momentum + slope;
  const Expr moved =
      parameter - rate * (options.nesterov ? faster * options.momentum + slope : faster);
  detail::evaluate(stream, {"sgd", parameter.shape(),
                            std::array{Result{parameter, moved}, Result{velocity, faster}}});
}

void adam(const StreamAt& stream, const AnyView& gradient, const AnyView& parameter,
          const AnyView& mean, const AnyView& mean_square, const Expr& rate, const Expr& step,
          const AdamOptions& options) {
  const auto& [beta1, beta2, epsilon, weight_decay, decoupled] = options;
  const Checks checks("adam", {&gradient, &parameter, &mean, &mean_square});
  checks.same_shapes();
  checks.outputs({&parameter, &mean, &mean_square});
  for (const double beta : {beta1, beta2})
    checks.option(beta >= 0 && beta < 1, "betas of at least 0 and less than 1", beta);
  checks.option(epsilon >= 0, "an epsilon of at least 0", epsilon);
  const auto [for_mean, for_root] =
      corrections(checks, stream, step, detail::computed_for(parameter.dtype()), options);

  const Expr slope = decayed(gradient, parameter, decoupled ? 0 : weight_decay);
  const Expr first = mean * beta1 + slope * (1 - beta1);
  const Expr second = mean_square * beta2 + slope * slope * (1 - beta2);
  const Expr direction = first * for_mean / (sqrt(second) * for_root + epsilon);
  const Expr moved =
      parameter - rate * (decoupled ? parameter * weight_decay + direction : direction);
  detail::evaluate(stream, {"adam", parameter.shape(),
                            std::array{Result{parameter, moved}, Result{mean, first},
                                       Result{mean_square, second}}});
}

}  // namespace ferry::ops
