// What the training loop needs of a classifier.
#pragma once

#include <cstdint>
#include <variant>

#include "ferry/ferry.h"
#include "ferry/ops/expression.h"

namespace classifier {

using Matrix = ferry::SharedTensor<float>;
using Labels = ferry::SharedTensor<std::int32_t>;

/// A graph keeps the numbers that it has captured, so a rate that changes is a tensor of rank 0.
using Rate = std::variant<double, Matrix>;

inline ferry::ops::Expr formula_for(const Rate& rate) {
  return std::visit([](const auto& value) { return ferry::ops::Expr(value); }, rate);
}

class Model {
 public:
  explicit Model(ferry::Stream stream) : stream_(std::move(stream)) {}
  virtual ~Model() = default;

  /// Takes one training step, and puts the mean loss from before the step in `loss`, of rank 0. It
  /// never blocks and keeps all its state in tensors, so it can be captured in a graph.
  virtual void train(const Matrix& batch, const Labels& labels, const Rate& rate,
                     const Matrix& loss) = 0;
  /// The share of rows that it gets right. Throws `std::runtime_error` if a logit is not finite.
  double accuracy(const Matrix& rows, const Labels& labels);

 protected:
  /// A row of logits for each example, as after training.
  virtual Matrix predict(const Matrix& rows) = 0;

  ferry::Stream stream_;
};

/// A tensor of random numbers between -`spread` and `spread`, which are the same in every run.
Matrix initial(const ferry::Shape& shape, float spread, const char* name);

}  // namespace classifier
