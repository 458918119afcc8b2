// A classifier with one hidden layer, trained by SGD on any device.
#pragma once

#include <cstdint>

#include "ferry/ferry.h"

namespace mlp {

using Matrix = ferry::SharedTensor<float>;
using Labels = ferry::SharedTensor<std::int32_t>;

class Network {
 public:
  Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
          std::int64_t classes);

  /// One step. The mean loss before it goes into `loss`, of rank 0. Waits for nothing.
  void train(const Matrix& batch, const Labels& labels, double rate, const Matrix& loss);
  /// The share of rows that it gets right.
  double accuracy(const Matrix& rows, const Labels& labels);

 private:
  void forward(const Matrix& batch);

  ferry::Stream stream_;
  Matrix weights1_, bias1_, weights2_, bias2_;
  Matrix hidden_, logits_, hidden_gradient_, ones_;
};

}  // namespace mlp
