#include "ferry/ops/nn.h"

#include <cmath>
#include <numbers>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

using detail::Apart;
using detail::Checks;
using detail::last_extent;
using detail::reshaped;

/// One value for each row of `like`, in a shape that broadcasts against it.
AnyTensor row_sums(const Stream& stream, const Expr& formula, const AnyTensor& like) {
  std::vector<std::int64_t> extents(like.shape().extents().begin(), like.shape().extents().end());
  if (!extents.empty()) extents.back() = 1;
  AnyTensor sums(like.dtype(), Shape(extents));
  sum(stream, formula, sums);
  return sums;
}

void column_sums(const Stream& stream, const AnyTensor& x, const AnyTensor& out) {
  if (out.size() == 0) return;
  const AnyTensor ones(x.dtype(), {x.size() / out.size()});
  assign(stream, ones, 1.0);
  gemv(stream, reshaped(x, {ones.size(), out.size()}), ones, out, {.transpose_a = true});
}

void normalise(const char* name, const Stream& stream, const AnyTensor& x, const AnyTensor& y,
               bool logarithm) {
  Checks(name, {&x, &y}).same_shapes();
  if (y.size() != 0) run(stream, Softmax{Apart(x, y, true), y, last_extent(x.shape()), logarithm});
}

void check_labels(const Checks& checks, const AnyTensor& logits, const AnyTensor& labels) {
  checks.int32(labels);
  checks.shapes(logits.shape().rank() == 2 && logits.shape()[1] > 0 &&
                    labels.shape() == Shape{logits.shape()[0]},
                "logits of [rows, classes] and labels of [rows]", &labels);
}

Expr if_in_range(const AnyTensor& label, std::int64_t classes, const Expr& value) {
  return select(less(-1.0, label) * less(label, static_cast<double>(classes)), value, NAN);
}

}  // namespace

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
  Checks("linear", {&x, &weights, &bias, &out})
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

void softmax(const StreamAt& stream, const AnyTensor& x, const AnyTensor& y) {
  normalise("softmax", stream, x, y, false);
}

void log_softmax(const StreamAt& stream, const AnyTensor& x, const AnyTensor& y) {
  normalise("log_softmax", stream, x, y, true);
}

void softmax_gradient(const StreamAt& stream, const AnyTensor& y, const AnyTensor& dy,
                      const AnyTensor& dx) {
  Checks("softmax_gradient", {&y, &dy, &dx}).same_shapes();
  assign(stream, dx, (Expr(dy) - row_sums(stream, Expr(dy) * y, y)) * y);
}

void log_softmax_gradient(const StreamAt& stream, const AnyTensor& y, const AnyTensor& dy,
                          const AnyTensor& dx) {
  Checks("log_softmax_gradient", {&y, &dy, &dx}).same_shapes();
  assign(stream, dx, dy - exp(y) * row_sums(stream, dy, y));
}

void layer_norm(const StreamAt& stream, const AnyTensor& x, const AnyTensor& gain,
                const AnyTensor& bias, const AnyTensor& y, double epsilon) {
  Checks("layer_norm", {&x, &gain, &bias, &y})
      .shapes(x.shape() == y.shape() && gain.shape() == Shape{last_extent(x.shape())} &&
                  bias.shape() == gain.shape(),
              "equal x and y, and a gain and bias of one row");
  if (y.size() != 0)
    run(stream, LayerNorm{Apart(x, y, true), Apart(gain, y), Apart(bias, y), y, epsilon});
}

void layer_norm_gradient(const StreamAt& stream, const AnyTensor& x, const AnyTensor& gain,
                         const AnyTensor& dy, const AnyTensor& dx, const AnyTensor& dgain,
                         const AnyTensor& dbias, double epsilon) {
  Checks("layer_norm_gradient", {&x, &gain, &dy, &dx, &dgain, &dbias})
      .shapes(x.shape() == dy.shape() && x.shape() == dx.shape() &&
                  gain.shape() == Shape{last_extent(x.shape())} && dgain.shape() == gain.shape() &&
                  dbias.shape() == gain.shape(),
              "equal x, dy and dx, and a gain and its gradients of one row");
  const double share = 1.0 / static_cast<double>(gain.size());
  const Expr centred = x - row_sums(stream, x, x) * Expr(share);
  const Expr spread = sqrt(row_sums(stream, centred * centred, x) * Expr(share) + epsilon);
  const Expr normal = centred / spread;
  const Expr scaled = Expr(dy) * gain;
  // Into temporaries, because the outputs may overlap what the others need.
  const AnyTensor terms(x.dtype(), x.shape());
  const AnyTensor gain_sums(x.dtype(), gain.shape());
  const AnyTensor bias_sums(x.dtype(), gain.shape());
  assign(stream, terms, normal * dy);
  column_sums(stream, terms, gain_sums);
  column_sums(stream, dy, bias_sums);
  assign(stream, dx,
         (scaled -
          (normal * row_sums(stream, scaled * normal, x) + row_sums(stream, scaled, x)) * share) /
             spread);
  assign(stream, dgain, gain_sums);
  assign(stream, dbias, bias_sums);
}

void cross_entropy(const StreamAt& stream, const AnyTensor& logits, const AnyTensor& labels,
                   const AnyTensor& loss) {
  const Checks checks("cross_entropy", {&logits, &loss});
  check_labels(checks, logits, labels);
  checks.shapes(loss.shape().rank() == 0, "a scalar for the loss");
  if (logits.size() != 0 && try_run(stream, CrossEntropy{Apart(logits, loss), labels, loss, false}))
    return;
  const AnyTensor label = reshaped(labels, {labels.size(), 1});
  const AnyTensor logs(logits.dtype(), logits.shape());
  log_softmax(stream, logits, logs);
  const double share = -1.0 / static_cast<double>(labels.size());
  sum(stream,
      if_in_range(label, logits.shape()[1],
                  select(equal(column(), label), Expr(logs) * share, 0.0)),
      loss);
}

void cross_entropy_gradient(const StreamAt& stream, const AnyTensor& logits,
                            const AnyTensor& labels, const AnyTensor& dlogits) {
  const Checks checks("cross_entropy_gradient", {&logits, &dlogits});
  check_labels(checks, logits, labels);
  checks.same_shapes();
  if (logits.size() == 0 ||
      try_run(stream, CrossEntropy{Apart(logits, dlogits, true), labels, dlogits, true}))
    return;
  const AnyTensor label = reshaped(labels, {labels.size(), 1});
  const AnyTensor chances(logits.dtype(), logits.shape());
  softmax(stream, logits, chances);
  assign(stream, dlogits,
         if_in_range(label, logits.shape()[1],
                     (chances - equal(column(), label)) / static_cast<double>(labels.size())));
}

void embedding(const StreamAt& stream, const AnyTensor& table, const AnyTensor& ids,
               const AnyTensor& out) {
  const Checks checks("embedding", {&table, &out});
  checks.int32(ids);
  const auto extents = out.shape().extents();
  checks.shapes(table.shape().rank() == 2 && !extents.empty() &&
                    extents.back() == table.shape()[1] &&
                    Shape(extents.first(extents.size() - 1)) == ids.shape(),
                "a table of [entries, width], and an output with a row for each id", &ids);
  if (out.size() != 0) run(stream, Embedding{Apart(table, out), ids, out});
}

void causal_attention(const StreamAt& stream, const AnyTensor& qkv, std::int64_t heads,
                      const AnyTensor& cache, std::int64_t position, const AnyTensor& out) {
  const Checks checks("causal_attention", {&qkv, &cache, &out});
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
