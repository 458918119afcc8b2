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

Matrix Network::predict(const Matrix& batch) {
  if (const std::int64_t rows = batch.shape()[0]; rows != ones_.shape()[0]) {
    for (Matrix* x : {&hidden_, &dhidden_}) *x = Matrix({rows, bias1_.size()});
    for (Matrix* x : {&logits_, &dlogits_}) *x = Matrix({rows, bias2_.size()});
    ones_ = ferry::adopt(std::vector(rows, 1.0F));
  }
  ops::linear(stream_, batch, weights1_, bias1_, hidden_, {ops::Activation::kRelu});
  ops::linear(stream_, hidden_, weights2_, bias2_, logits_);
  return logits_;
}

void Network::train(const Matrix& batch, const Labels& labels, const Rate& rate,
                    const Matrix& loss) {
  const ferry::Stream& s = stream_;
  predict(batch);
  ops::cross_entropy_gradient(s, logits_, labels, dlogits_);
  // The products below can multiply by a number. A tensor scales the gradient that they start from.
  const double* const number = std::get_if<double>(&rate);
  if (!number) ops::assign(s, dlogits_, dlogits_ * formula_for(rate));
  ops::gemm(s, dlogits_, weights2_, dhidden_, {.transpose_b = true});
  ops::assign(s, dhidden_, ops::activation_gradient(ops::Activation::kRelu, hidden_, dhidden_));

  // Each gradient goes straight into its parameter.
  const ops::GemmOptions descend{.transpose_a = true, .alpha = number ? -*number : -1, .beta = 1};
  ops::gemm(s, batch, dhidden_, weights1_, descend);
  ops::gemv(s, dhidden_, ones_, bias1_, descend);
  ops::gemm(s, hidden_, dlogits_, weights2_, descend);
  ops::gemv(s, dlogits_, ones_, bias2_, descend);
  ops::cross_entropy(s, logits_, labels, loss);
}

}  // namespace mlp
