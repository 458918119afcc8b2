// A classifier with one hidden layer, trained by SGD on any device.
#pragma once

#include <cstdint>

#include "examples/classifier/model.h"

namespace mlp {

class Network : public Model {
 public:
  Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
          std::int64_t classes);

  void train(const Matrix& batch, const Labels& labels, const Rate& rate,
             const Matrix& loss) override;

 private:
  Matrix predict(const Matrix& batch) override;

  Matrix weights1_, bias1_, weights2_, bias2_;
  // These have a row for each example of the last batch. Keeping them makes a step cheaper to
  // enqueue.
  Matrix hidden_, dhidden_, logits_, dlogits_, ones_;
};

}  // namespace mlp
