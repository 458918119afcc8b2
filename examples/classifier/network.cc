#include "examples/classifier/network.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ferry/ops/ops.h"

namespace mlp {
namespace {

namespace ops = ferry::ops;

Matrix initial(const ferry::Shape& shape, const char* name) {
  Matrix tensor(shape, name);
  std::mt19937 random(static_cast<unsigned>(shape.size()));
  const float spread = shape.rank() == 1 ? 0 : std::sqrt(6.0F / shape[0]);
  const auto out = tensor.write_only(ferry::host());
  std::ranges::generate(out.span(),
                        [&] { return spread * (2.0F * random() / std::mt19937::max() - 1); });
  return tensor;
}

}  // namespace

Network::Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
                 std::int64_t classes)
    : stream_(stream),
      weights1_(initial({inputs, hidden}, "weights 1")),
      bias1_(initial({hidden}, "bias 1")),
      weights2_(initial({hidden, classes}, "weights 2")),
      bias2_(initial({classes}, "bias 2")) {}

void Network::forward(const Matrix& batch) {
  if (const std::int64_t rows = batch.shape()[0]; rows != ones_.shape()[0]) {
    hidden_.resize({rows, bias1_.size()});
    hidden_gradient_.resize(hidden_.shape());
    logits_.resize({rows, bias2_.size()});
    ones_.resize({rows});
    ops::assign(stream_, ones_, 1.0);
  }
  ops::linear(stream_, batch, weights1_, bias1_, hidden_, {ops::Activation::kRelu});
  ops::linear(stream_, hidden_, weights2_, bias2_, logits_);
}

void Network::train(const Matrix& batch, const Labels& labels, double rate, const Matrix& loss) {
  forward(batch);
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

double Network::accuracy(const Matrix& rows, const Labels& labels) {
  forward(rows);
  const ferry::SharedTensor<std::int64_t> guesses(labels.shape(), "guesses");
  ops::argmax(stream_, logits_, guesses);
  const auto [guessed, truth] =
      ferry::acquire(ferry::host(), ferry::read(guesses), ferry::read(labels));
  double right = 0;
  for (std::size_t i = 0; i < truth.size(); ++i)
    right += guessed.data()[i] == truth.data()[i] ? 1 : 0;
  return right / truth.size();
}

}  // namespace mlp
