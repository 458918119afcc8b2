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
    hidden_.resize({rows, bias1_.size()});
    hidden_gradient_.resize(hidden_.shape());
    logits_.resize({rows, bias2_.size()});
    ones_.resize({rows});
    ops::assign(stream_, ones_, 1.0);
  }
  ops::linear(stream_, batch, weights1_, bias1_, hidden_, {ops::Activation::kRelu});
  ops::linear(stream_, hidden_, weights2_, bias2_, logits_);
  return logits_;
}

void Network::train(const Matrix& batch, const Labels& labels, double rate, const Matrix& loss) {
  predict(batch);
  ops::cross_entropy(stream_, logits_, labels, loss);
  ops::cross_entropy_gradient(stream_, logits_, labels, logits_);
  ops::gemm(stream_, logits_, weights2_, hidden_gradient_, {.transpose_b = true});
  ops::assign(stream_, hidden_gradient_,
              ops::activation_gradient(ops::Activation::kRelu, hidden_, hidden_gradient_));

  // Each gradient goes straight into its parameter.
  const ops::GemmOptions descend{.transpose_a = true, .alpha = -rate, .beta = 1};
  ops::gemm(stream_, hidden_, logits_, weights2_, descend);
  ops::gemv(stream_, logits_, ones_, bias2_, descend);
  ops::gemm(stream_, batch, hidden_gradient_, weights1_, descend);
  ops::gemv(stream_, hidden_gradient_, ones_, bias1_, descend);
}

}  // namespace mlp
