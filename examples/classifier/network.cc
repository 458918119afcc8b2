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

void Network::train(const Matrix& batch, const Labels& labels, const Rate& rate,
                    const Matrix& loss) {
  const ferry::Stream& s = stream_;
  if (const std::int64_t rows = batch.shape()[0]; rows != ones_.shape()[0])
    ones_ = ferry::adopt(std::vector(rows, 1.0F));
  const Matrix hidden = hidden_for(batch), logits = logits_for(hidden);
  const Matrix dlogits(logits.shape()), dhidden(hidden.shape());
  ops::cross_entropy_gradient(s, logits, labels, dlogits);
  // The products below can multiply by a number. A tensor scales the gradient that they start from.
  const double* const number = std::get_if<double>(&rate);
  if (!number) ops::assign(s, dlogits, dlogits * formula_for(rate));
  ops::gemm(s, dlogits, weights2_, dhidden, {.transpose_b = true});
  ops::assign(s, dhidden, ops::activation_gradient(ops::Activation::kRelu, hidden, dhidden));

  // Each gradient goes straight into its parameter.
  const ops::GemmOptions descend{.transpose_a = true, .alpha = number ? -*number : -1, .beta = 1};
  ops::gemm(s, batch, dhidden, weights1_, descend);
  ops::gemv(s, dhidden, ones_, bias1_, descend);
  ops::gemm(s, hidden, dlogits, weights2_, descend);
  ops::gemv(s, dlogits, ones_, bias2_, descend);
  ops::cross_entropy(s, logits, labels, loss);
}

}  // namespace mlp
