#include "examples/classifier/network.h"

#include <cmath>

#include "ferry/ops/ops.h"

namespace mlp {
namespace {

namespace ops = ferry::ops;

Matrix initial_weights(const ferry::Shape& shape, const char* name) {
  return initial(shape, std::sqrt(6.0F / shape[0]), name);
}

}  // namespace

Network::Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
                 std::int64_t classes)
    : Model(stream),
      weights1_(initial_weights({inputs, hidden}, "weights 1")),
      bias1_(initial({hidden}, 0, "bias 1")),
      weights2_(initial_weights({hidden, classes}, "weights 2")),
      bias2_(initial({classes}, 0, "bias 2")) {}

Matrix Network::hidden_for(const Matrix& batch) const {
  const Matrix hidden({batch.shape()[0], bias1_.size()}, "hidden");
  ops::linear(stream_, batch, weights1_, bias1_, hidden, {ops::Activation::kRelu});
  return hidden;
}

Matrix Network::logits_for(const Matrix& hidden) const {
  const Matrix logits({hidden.shape()[0], bias2_.size()}, "logits");
  ops::linear(stream_, hidden, weights2_, bias2_, logits);
  return logits;
}

void Network::train(const Matrix& batch, const Labels& labels, const ops::Expr& rate,
                    const Matrix& loss) {
  const ferry::Stream& s = stream_;
  const Matrix hidden = hidden_for(batch), logits = logits_for(hidden);
  const Matrix dlogits(logits.shape()), dhidden(hidden.shape()), ones({batch.shape()[0]});
  ops::cross_entropy_gradient(s, logits, labels, dlogits);
  ops::gemm(s, dlogits, weights2_, dhidden, {.transpose_b = true});
  ops::assign(s, dhidden, ops::activation_gradient(ops::Activation::kRelu, hidden, dhidden) * rate);

  // Each gradient, times the rate, goes straight into its parameter.
  const ops::GemmOptions descend{.transpose_a = true, .alpha = -1, .beta = 1};
  ops::gemm(s, batch, dhidden, weights1_, descend);
  ops::assign(s, ones, 1);
  ops::gemv(s, dhidden, ones, bias1_, descend);
  const Matrix scaled(logits.shape());
  ops::assign(s, scaled, dlogits * rate);
  ops::gemm(s, hidden, scaled, weights2_, descend);
  ops::gemv(s, scaled, ones, bias2_, descend);
  ops::cross_entropy(s, logits, labels, loss);
}

}  // namespace mlp
