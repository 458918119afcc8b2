// A classifier with one hidden layer, trained by SGD on any device.
#pragma once

#include <cstdint>

#include "examples/classifier/model.h"

namespace mlp {

class Network : public Model {
 public:
  Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
          std::int64_t classes);

  void train(const Matrix& batch, const Labels& labels, double rate, const Matrix& loss) override;

 private:
  Matrix predict(const Matrix& batch) override;

  Matrix weights1_, bias1_, weights2_, bias2_;
  Matrix hidden_, logits_, hidden_gradient_, ones_;
};

}  // namespace mlp
