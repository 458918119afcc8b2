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
  Matrix hidden_for(const Matrix& batch) const;
  Matrix logits_for(const Matrix& hidden) const;
  Matrix predict(const Matrix& batch) override { return logits_for(hidden_for(batch)); }

  Matrix weights1_, bias1_, weights2_, bias2_;
  /// One for each row of the last batch.
  Matrix ones_;
};

}  // namespace mlp
