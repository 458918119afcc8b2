// Batch normalisation and its gradient, as jobs that fold all axes but the channels.
#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/repeats.h"
#include "ferry/ops/gpu/tasks.h"
#include "ferry/ops/images.h"

namespace ferry::ops {
namespace {

using detail::Checks;
using detail::evaluate;
using detail::is_given;
using detail::Result;
using std::int64_t;

constexpr char kBatchNorm[] = "batch_norm", kBatchNormGradient[] = "batch_norm_gradient";

/// Up to this many elements, a separate launch to compute each channel's scale costs more than
/// taking a square root for every element.
constexpr std::size_t kSmallBatch = 1 << 18;

Expr total(Expr x) { return detail::Graph::fold(detail::Op::kSum, std::move(x)); }

/// The values for each channel, shaped to broadcast with x.
struct Channels {
  explicit Channels(const AnyView& x) : dtype(detail::computed_for(x.dtype())) {
    std::vector<int64_t> extents(x.shape().rank(), 1);
    extents[1] = x.shape()[1];
    shape = Shape(extents);
  }
  AnyView operator()(const AnyView& values) const { return values.reshaped(shape); }
  AnyView fresh() const { return AnyTensor(dtype, shape, "a value for each channel"); }

  DType dtype;
  Shape shape;
};

/// A sample with at least a 256th of each channel's values. Whatever the data, the sample's mean is
/// within 16 standard deviations of the true mean. So one pass can sum the squared differences from
/// the sample's mean, and still keep five digits of the variance.
AnyView sample_of(const AnyView& x) {
  std::vector<Interval> box = detail::all_of(x.shape());
  int64_t share = 256;
  for (std::size_t axis = 0; axis < box.size() && share > 1; ++axis) {
    if (axis == 1) continue;
    const int64_t whole = box[axis].end;
    box[axis].end = (whole + share - 1) / share;
    share = share * box[axis].end / whole;
  }
  return x.block(box);
}

/// The values in each channel.
std::size_t count_of(const AnyView& x) { return x.size() / x.shape()[1]; }

/// In the single kernel, one thread block reads a whole channel. That is slow unless the channel's
/// elements are few, or lie in contiguous runs.
bool suits_one_kernel(const AnyView& x) {
  const std::size_t count = count_of(x);
  const bool has_runs = x.is_dense() && count / x.shape()[0] >= 16;
  return x.size() <= 4 * kSmallBatch && count <= (has_runs ? 8192 : 256);
}

/// The passes over x in training: for a rough mean, for the sums, and for the output. For a small
/// batch on a GPU they are one kernel.
class Passes {
 public:
  Passes(const char* name, const Stream& stream, const AnyView& x, const AnyView& sample)
      : channels(x),
        count(static_cast<double>(count_of(x))),
        name_(name),
        stream_(stream),
        are_one_(gpu::serves(stream.device()) && suits_one_kernel(x)) {
    if (are_one_) {
      rough = total(x) / count;
    } else {
      rough = kept(total(sample) / static_cast<double>(count_of(sample)));
      run(sample.shape());
    }
    nearly_centred = x - rough;
    rest = total(nearly_centred) / count;
    variance = maximum(total(nearly_centred * nearly_centred) / count - rest * rest, 0.0);
  }

  /// Has the next pass store a value for each channel.
  void give(const AnyView& out, const Expr& formula) { waiting_.emplace_back(out, formula); }
  AnyView kept(const Expr& formula) {
    AnyView values = channels.fresh();
    give(values, formula);
    return values;
  }
  /// A value for each channel, as the last pass can use it.
  Expr for_output(const Expr& formula) { return are_one_ ? formula : kept(formula); }

  void finish(const AnyView& out, const Expr& formula) {
    if (are_one_) return run(out.shape(), {{out, formula}});
    run(out.shape());
    evaluate(name_, stream_, out, formula);
  }

  Channels channels;
  double count;
  /// The mean is `rough + rest`.
  Expr rough = 0, nearly_centred = 0, rest = 0, variance = 0;

 private:
  void run(const Shape& shape, std::vector<Result> results = {}) {
    for (const auto& [out, formula] : waiting_) results.push_back({out, formula, true});
    evaluate(stream_, {name_, shape, results, &channels.shape});
    waiting_.clear();
  }

  const char* name_;
  const Stream& stream_;
  bool are_one_;
  std::vector<std::pair<AnyView, Expr>> waiting_;
};

void infer(const Stream& stream, const AnyView& x, const AnyView& gain, const AnyView& bias,
           const AnyView& mean, const AnyView& variance, const AnyView& y, double epsilon) {
  const Channels channels(x);
  Expr scale = channels(gain) / sqrt(channels(variance) + epsilon);
  if (x.size() > kSmallBatch) {
    const AnyView scales = channels.fresh();
    evaluate(kBatchNorm, stream, scales, scale);
    scale = scales;
  }
  evaluate(kBatchNorm, stream, y, (x - channels(mean)) * scale + channels(bias));
}

void train(const Stream& stream, const AnyView& x, const AnyView& sample, const AnyView& gain,
           const AnyView& bias, const AnyView& mean, const AnyView& variance, const AnyView& y,
           const BatchNormOptions& options) {
  Passes m(kBatchNorm, stream, x, sample);
  const Channels& channels = m.channels;
  const Expr scale = channels(gain) / sqrt(m.variance + options.epsilon);
  const Expr result =
      m.nearly_centred * m.for_output(scale) + m.for_output(channels(bias) - m.rest * scale);
  if (!is_given(mean)) return m.finish(y, result);

  const double share = options.momentum, unbiased = m.count / std::max(m.count - 1, 1.0);
  const AnyView means = channels(mean), variances = channels(variance);
  const Expr new_mean = means * (1 - share) + m.kept(m.rough + m.rest) * share;
  const Expr new_variance = variances * (1 - share) + m.kept(m.variance) * (unbiased * share);
  m.finish(y, result);
  evaluate(stream, {kBatchNorm, channels.shape,
                    std::array{Result{means, new_mean}, Result{variances, new_variance}}});
}

struct Gradients {
  const AnyView &dx, &dgain, &dbias;
};

void gradient_of_training(const Stream& stream, const AnyView& x, const AnyView& sample,
                          const AnyView& gain, const AnyView& dy, const Gradients& out,
                          double epsilon) {
  Passes m(kBatchNormGradient, stream, x, sample);
  const Expr inverse = 1.0 / sqrt(m.variance + epsilon);
  const Expr for_bias = total(dy);
  const Expr for_gain = (total(dy * m.nearly_centred) - m.rest * for_bias) * inverse;
  m.give(m.channels(out.dgain), for_gain);
  m.give(m.channels(out.dbias), for_bias);
  const Expr a = m.channels(gain) * inverse, b = -a * inverse * for_gain / m.count;
  const Expr c = -a * for_bias / m.count - b * m.rest;
  m.finish(out.dx, dy * m.for_output(a) + m.nearly_centred * m.for_output(b) + m.for_output(c));
}

void gradient_of_inference(const Stream& stream, const AnyView& x, const AnyView& gain,
                           const AnyView& mean, const AnyView& variance, const AnyView& dy,
                           const Gradients& out, double epsilon) {
  const Channels channels(x);
  const Expr inverse = 1.0 / sqrt(channels(variance) + epsilon), factor = channels(gain) * inverse;
  const Expr for_gain = total(dy * (x - channels(mean))) * inverse, for_bias = total(dy);
  const AnyView scale = channels.fresh(), dgain = channels(out.dgain), dbias = channels(out.dbias);
  const std::array<Result, 3> sums{
      {{scale, factor, true}, {dgain, for_gain, true}, {dbias, for_bias, true}}};
  evaluate(stream, {kBatchNormGradient, x.shape(), sums, &channels.shape});
  evaluate(kBatchNormGradient, stream, out.dx, dy * scale);
}

void check_statistics(const Checks& checks, const AnyView& gain, const AnyView& mean,
                      const AnyView& variance, const BatchNormOptions& options) {
  checks.shapes((options.training && !is_given(mean) && !is_given(variance)) ||
                    (is_given(mean) && mean.shape() == gain.shape() && is_given(variance) &&
                     variance.shape() == gain.shape()),
                "a mean and variance of [channels], or in training neither");
  checks.option(options.epsilon >= 0, "an epsilon of at least 0", options.epsilon);
  checks.option(options.momentum >= 0 && options.momentum <= 1, "a momentum from 0 to 1",
                options.momentum);
}

}  // namespace

void batch_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain, const AnyView& bias,
                const AnyView& mean, const AnyView& variance, const AnyView& y,
                const BatchNormOptions& options) {
  using detail::optional;
  const Checks checks(kBatchNorm, {&x, &gain, &bias, optional(mean), optional(variance), &y});
  checks.shapes(x.shape().rank() >= 2 && y.shape() == x.shape() &&
                    gain.shape() == Shape{x.shape()[1]} && bias.shape() == gain.shape(),
                "equal x and y of [batch, channels, ...], and a gain and bias of [channels]");
  check_statistics(checks, gain, mean, variance, options);
  if (x.size() == 0) return;
  if (!options.training) {
    return gpu::repeat_or_run(
        kBatchNorm, stream, {&x, &gain, &bias, &mean, &variance, &y}, 1, {options.epsilon},
        [&] { infer(stream, x, gain, bias, mean, variance, y, options.epsilon); });
  }
  checks.outputs({&mean, &variance, &y});
  for (const AnyView* running : {&mean, &variance})
    detail::require_readable(Stream(stream).device(), *running);
  const AnyView sample = sample_of(x);
  gpu::repeat_or_run(kBatchNorm, stream, {&x, &sample, &gain, &bias, &mean, &variance, &y}, 3,
                     {options.epsilon, options.momentum},
                     [&] { train(stream, x, sample, gain, bias, mean, variance, y, options); });
}

void batch_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                         const AnyView& mean, const AnyView& variance, const AnyView& dy,
                         const AnyView& dx, const AnyView& dgain, const AnyView& dbias,
                         const BatchNormOptions& options) {
  using detail::optional;
  const Checks checks(kBatchNormGradient,
                      {&x, &gain, optional(mean), optional(variance), &dy, &dx, &dgain, &dbias});
  checks.shapes(x.shape().rank() >= 2 && dy.shape() == x.shape() && dx.shape() == x.shape() &&
                    gain.shape() == Shape{x.shape()[1]} && dgain.shape() == gain.shape() &&
                    dbias.shape() == gain.shape(),
                "equal x, dy and dx of [batch, channels, ...], and a gain and its gradients of "
                "[channels]");
  check_statistics(checks, gain, mean, variance, options);
  checks.outputs({&dx, &dgain, &dbias});
  if (x.size() == 0) {
    evaluate(kBatchNormGradient, stream, dgain, 0.0);
    return evaluate(kBatchNormGradient, stream, dbias, 0.0);
  }
  // The last job reads these after the channels' gradients have been written.
  const AnyView in = detail::apart_from(stream, x, {&dgain, &dbias}),
                din = detail::apart_from(stream, dy, {&dgain, &dbias});
  const Gradients out{dx, dgain, dbias};
  const double epsilon = options.epsilon;
  if (!options.training) {
    return gpu::repeat_or_run(
        kBatchNormGradient, stream, {&in, &gain, &mean, &variance, &din, &dx, &dgain, &dbias}, 3,
        {epsilon},
        [&] { gradient_of_inference(stream, in, gain, mean, variance, din, out, epsilon); });
  }
  const AnyView sample = sample_of(in);
  gpu::repeat_or_run(kBatchNormGradient, stream, {&in, &sample, &gain, &din, &dx, &dgain, &dbias},
                     3, {epsilon},
                     [&] { gradient_of_training(stream, in, sample, gain, din, out, epsilon); });
}

}  // namespace ferry::ops
