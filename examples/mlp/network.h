// A classifier with one hidden layer, trained by SGD on any device.
#pragma once

#include <array>
#include <cstdint>

#include "examples/common/classifier/model.h"

namespace mlp {

using classifier::Labels, classifier::Matrix, classifier::Rate;

class Network : public classifier::Model {
 public:
  Network(const ferry::Stream& stream, std::int64_t inputs, std::int64_t hidden,
          std::int64_t classes);

  void train(const Matrix& batch, const Labels& labels, const Rate& rate,
             const Matrix& loss) override;

 protected:
  /// The weights and the bias of the first layer, and then of the second.
  using Parameters = std::array<Matrix, 4>;

  /// Sets `into` to `keep` times itself, plus `share` of the step that `train` would take.
  void add_step(const Matrix& batch, const Labels& labels, const Rate& rate, const Matrix& loss,
                const Parameters& into, double share, double keep);

  Parameters parameters_;

 private:
  Matrix predict(const Matrix& batch) override;

  // These have a row for each example of the last batch. Keeping them makes a step cheaper to
  // enqueue.
  Matrix hidden_, dhidden_, logits_, dlogits_, ones_;
};

}  // namespace mlp
