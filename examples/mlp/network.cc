#include "examples/mlp/network.h"

#include <cmath>

#include "ferry/ops/ops.h"

namespace mlp {
namespace {

namespace ops = ferry::ops;
using classifier::formula_for, classifier::initial;

Matrix initial_weights(const ferry::Shape& shape, const char* name) {
  return initial(shape, std::sqrt(6.0F / shape[0]), name);
}

}  // namespace

Network::Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
                 std::int64_t classes)
    : Model(stream),
      parameters_{initial_weights({inputs, hidden}, "weights 1"), initial({hidden}, 0, "bias 1"),
                  initial_weights({hidden, classes}, "weights 2"),
                  initial({classes}, 0, "bias 2")} {}

Matrix Network::predict(const Matrix& batch) {
  const auto& [weights1, bias1, weights2, bias2] = parameters_;
  if (const std::int64_t rows = batch.shape()[0]; rows != ones_.shape()[0]) {
    for (Matrix* x : {&hidden_, &dhidden_}) *x = Matrix({rows, bias1.size()});
    for (Matrix* x : {&logits_, &dlogits_}) *x = Matrix({rows, bias2.size()});
    ones_ = ferry::adopt(std::vector(rows, 1.0F));
  }
  ops::linear(stream_, batch, weights1, bias1, hidden_, {ops::Activation::kRelu});
  ops::linear(stream_, hidden_, weights2, bias2, logits_);
  return logits_;
}

void Network::train(const Matrix& batch, const Labels& labels, const Rate& rate,
                    const Matrix& loss) {
  // Each gradient goes straight into its parameter.
  add_step(batch, labels, rate, loss, parameters_, 1, 1);
}

void Network::add_step(const Matrix& batch, const Labels& labels, const Rate& rate,
                       const Matrix& loss, const Parameters& into, double share, double keep) {
  const ferry::Stream& s = stream_;
  const auto& [weights1, bias1, weights2, bias2] = into;
  predict(batch);
  ops::cross_entropy_gradient(s, logits_, labels, dlogits_);
  // A rate that is a number becomes the `alpha` of the products below. A rate that is a tensor
  // cannot, so it scales `dlogits_`, from which all the other gradients follow.
  const double* const number = std::get_if<double>(&rate);
  if (!number) ops::assign(s, dlogits_, dlogits_ * formula_for(rate));
  ops::gemm(s, dlogits_, parameters_[2], dhidden_, {.transpose_b = true});
  ops::assign(s, dhidden_, ops::activation_gradient(ops::Activation::kRelu, hidden_, dhidden_));

  const ops::GemmOptions descend{
      .transpose_a = true, .alpha = -share * (number ? *number : 1), .beta = keep};
  ops::gemm(s, batch, dhidden_, weights1, descend);
  ops::gemv(s, dhidden_, ones_, bias1, descend);
  ops::gemm(s, hidden_, dlogits_, weights2, descend);
  ops::gemv(s, dlogits_, ones_, bias2, descend);
  ops::cross_entropy(s, logits_, labels, loss);
}

}  // namespace mlp
