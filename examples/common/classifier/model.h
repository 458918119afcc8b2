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

  /// One step. The mean loss before it goes into `loss`, of rank 0. It waits for nothing and keeps
  /// all its state in tensors, so it can be captured.
  virtual void train(const Matrix& batch, const Labels& labels, const Rate& rate,
                     const Matrix& loss) = 0;
  /// The share of rows that it gets right. Throws `std::runtime_error` if a logit is not finite.
  double accuracy(const Matrix& rows, const Labels& labels);

 protected:
  /// A row of logits for each example, as after training.
  virtual Matrix predict(const Matrix& rows) = 0;

  ferry::Stream stream_;
};

/// The same numbers each time, spread evenly to `spread` on each side of 0.
Matrix initial(const ferry::Shape& shape, float spread, const char* name);

}  // namespace classifier
