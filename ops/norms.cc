// Layer norm with its gradient, and RMS norm.
#include <cmath>

#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/rows.h"
#include "ferry/ops/host/rows.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

using detail::Apart;
using detail::Checks;
using detail::Graph;
using detail::last_extent;
using detail::Op;
using detail::Result;
using detail::row_sum;

constexpr char kLayerNormGradient[] = "layer_norm_gradient";

/// A power of two to multiply a row by, so that its squares do not overflow. It is 1 for all but
/// huge values.
Expr unit_for(const AnyView& x, const Expr& largest) {
  const bool is_double = x.dtype() == DType::kFloat64;
  return select(less(largest, is_double ? 0x1p480 : 0x1p48), 1.0, is_double ? 0x1p-544 : 0x1p-80);
}

/// 1 / sqrt(variance + epsilon), where the variance is of values that were multiplied by `unit`.
/// Epsilon is nothing beside the variance of huge values, unless they are all equal.
Expr inverse_spread(const Expr& variance, const Expr& unit, double epsilon) {
  return 1.0 / sqrt(variance + select(equal(unit, 1.0) + equal(variance, 0.0), epsilon, 0.0));
}

/// The mean and variance of each row. The rounding error of a float32 mean would swamp a spread
/// that is small beside the mean. So a rough mean is subtracted first, and then the mean of what is
/// left.
struct Moments {
  Moments(const AnyView& x, double epsilon) : count(static_cast<double>(last_extent(x.shape()))) {
    const Expr largest = Graph::fold(Op::kMax, abs(x));
    const Expr mean = row_sum(x) / count;
    unit = unit_for(x, largest);
    // If the sum has overflowed, the largest value is near enough.
    rough =
        select(less(abs(mean), INFINITY), mean, select(less(mean, 0.0), -largest, largest)) * unit;
    nearly_centred = x * unit - rough;
    rest = row_sum(nearly_centred) / count;
    variance = maximum(row_sum(nearly_centred * nearly_centred) / count - rest * rest, 0.0);
    scale = inverse_spread(variance, unit, epsilon);
  }

  Expr normal() const { return (nearly_centred - rest) * scale; }
  /// The scale for the original values, before they were multiplied by the factor from `unit_for`.
  Expr true_scale() const { return scale * select(equal(variance, 0.0), 1.0, unit); }

  Expr count;
  Expr unit = 1, rough = 0, nearly_centred = 0, rest = 0, variance = 0, scale = 0;
};

void compute_layer_norm(const Stream& stream, const AnyView& x, const AnyView& gain,
                        const AnyView& bias, const AnyView& y, double epsilon) {
  if (cpu::try_rows(stream, cpu::RowOperation::kLayerNorm, {&x, &gain, &bias}, y, epsilon)) return;
  detail::evaluate_rows("layer_norm", stream, {&x, &gain, &bias, &y}, epsilon, [&] {
    // A row of one value may have no axis, which the gain and bias then must not have either.
    const Shape row = x.shape().rank() == 0 ? Shape() : gain.shape();
    return Moments(x, epsilon).normal() * gain.reshaped(row) + bias.reshaped(row);
  });
}

/// Sums two formulas of this shape over all axes but the last.
void sum_columns(const Stream& stream, const Shape& shape, const Expr& for_gain,
                 const Expr& for_bias, const AnyView& dgain, const AnyView& dbias) {
  std::vector<std::int64_t> extents(shape.rank(), 1);
  extents.back() = last_extent(shape);
  const Shape one_row(extents);
  const AnyView gains = dgain.reshaped(one_row), biases = dbias.reshaped(one_row);
  const Expr gain_sums = Graph::fold(Op::kSum, for_gain),
             bias_sums = Graph::fold(Op::kSum, for_bias);
  const std::array<Result, 2> results{{{gains, gain_sums, true}, {biases, bias_sums, true}}};
  detail::evaluate(stream, {kLayerNormGradient, shape, results, &one_row});
}

void gradient_as_jobs(const Stream& stream, const AnyView& x, const AnyView& gain,
                      const AnyView& dy, const AnyView& dx, const AnyView& dgain,
                      const AnyView& dbias, double epsilon) {
  // The sums down the columns come second, and need x and dy as they were.
  const AnyView in = x.overlaps(dx) ? detail::copy_of(stream, x) : x;
  const AnyView din = dy.overlaps(dx) ? detail::copy_of(stream, dy) : dy;

  const Moments m(in, epsilon);
  const Expr weighted = din * gain;
  const Expr mean = row_sum(weighted) / m.count;
  const Expr along_normal =
      (row_sum(weighted * m.nearly_centred) / m.count - m.rest * mean) * m.scale;
  const Expr gradient = (weighted - mean - m.normal() * along_normal) * m.true_scale();
  const AnyView unit = detail::row_values(x), rough = detail::row_values(x),
                rest = detail::row_values(x), scale = detail::row_values(x);
  const std::array<Result, 5> by_rows{{{dx, gradient},
                                       {unit, m.unit, true},
                                       {rough, m.rough, true},
                                       {rest, m.rest, true},
                                       {scale, m.scale, true}}};
  detail::evaluate(stream, {kLayerNormGradient, x.shape(), by_rows, &unit.shape()});
  sum_columns(stream, x.shape(), (in * unit - rough - rest) * scale * din, din, dgain, dbias);
}

[[gnu::constructor(102)]] void implement_norms() {
  detail::implement_with_jobs<LayerNorm>([](const Stream& stream, const LayerNorm& op) {
    compute_layer_norm(stream, op.x, op.gain, op.bias, op.out, op.epsilon);
  });
}

}  // namespace

void layer_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain, const AnyView& bias,
                const AnyView& y, double epsilon) {
  Checks("layer_norm", {&x, &gain, &bias, &y})
      .shapes(x.shape() == y.shape() && gain.shape() == Shape{last_extent(x.shape())} &&
                  bias.shape() == gain.shape(),
              "equal x and y, and a gain and bias of one row");
  if (y.size() != 0 && detail::is_for_outside<LayerNorm>({&x, &gain, &bias, &y})) {
    const auto dense = AnyTensor::from_dense;
    const AnyTensor out = dense(y);
    if (detail::offer_outside(stream, LayerNorm{Apart(dense(x), out, true), Apart(dense(gain), out),
                                                Apart(dense(bias), out), out, epsilon}))
      return;
  }
  compute_layer_norm(stream, x, gain, bias, y, epsilon);
}

void layer_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                         const AnyView& dy, const AnyView& dx, const AnyView& dgain,
                         const AnyView& dbias, double epsilon) {
  Checks(kLayerNormGradient, {&x, &gain, &dy, &dx, &dgain, &dbias})
      .shapes(x.shape().rank() > 0 && x.shape() == dy.shape() && x.shape() == dx.shape() &&
                  gain.shape() == Shape{last_extent(x.shape())} && dgain.shape() == gain.shape() &&
                  dbias.shape() == gain.shape(),
              "equal x, dy and dx, and a gain and its gradients of one row");
  if (dgain.is_read_only() || dbias.is_read_only())
    throw Error(ErrorCode::kInvalidArgument, "layer_norm_gradient: an output is read-only");
  if (x.size() == 0) {
    detail::evaluate(kLayerNormGradient, stream, dgain, 0.0);
    return detail::evaluate(kLayerNormGradient, stream, dbias, 0.0);
  }
  if (AnyView parts; cpu::try_rows(stream, cpu::RowOperation::kLayerNormGradient, {&x, &gain, &dy},
                                   dx, epsilon, &parts)) {
    const auto half = [&](std::int64_t i) {
      return parts.block({{0, parts.shape()[0]}, {i, i + 1}});
    };
    return sum_columns(stream, half(0).shape(), half(0), half(1), dgain, dbias);
  }
  gpu::repeat_or_run(kLayerNormGradient, stream, {&x, &gain, &dy, &dx, &dgain, &dbias}, 3,
                     {epsilon},
                     [&] { gradient_as_jobs(stream, x, gain, dy, dx, dgain, dbias, epsilon); });
}

void rms_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain, const AnyView& y,
              double epsilon) {
  Checks("rms_norm", {&x, &gain, &y})
      .shapes(x.shape().rank() > 0 && x.shape() == y.shape() &&
                  gain.shape() == Shape{last_extent(x.shape())},
              "equal x and y, and a gain of one row");
  detail::evaluate_rows("rms_norm", stream, {&x, &gain, &y}, epsilon, [&] {
    const Expr unit = unit_for(x, Graph::fold(Op::kMax, abs(x)));
    const Expr scaled = x * unit;
    const Expr mean_square = row_sum(scaled * scaled) / static_cast<double>(gain.size());
    return scaled * inverse_spread(mean_square, unit, epsilon) * gain;
  });
}

}  // namespace ferry::ops
