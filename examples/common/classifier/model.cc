#include "examples/common/classifier/model.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "ferry/ops/ops.h"

namespace classifier {

Matrix initial(const ferry::Shape& shape, float spread, const char* name) {
  Matrix tensor(shape, name);
  std::mt19937 random(static_cast<unsigned>(shape.size()));
  const auto out = tensor.write_only(ferry::host());
  std::ranges::generate(out.span(),
                        [&] { return spread * (2.0F * random() / std::mt19937::max() - 1); });
  return tensor;
}

double Model::accuracy(const Matrix& rows, const Labels& labels) {
  const ferry::SharedTensor<std::int64_t> guesses(labels.shape(), "guesses");
  const Matrix logits = predict(rows);
  ferry::ops::argmax(stream_, logits, guesses);
  const auto [scores, guessed, truth] =
      ferry::acquire(ferry::host(), ferry::read(logits), ferry::read(guesses), ferry::read(labels));
  // Each loss is measured before its step, so only this check notices if the last step diverged.
  if (!std::ranges::all_of(scores.span(), [](float score) { return std::isfinite(score); }))
    throw std::runtime_error("the loss is not finite on the test rows; try a lower --rate");
  double right = 0;
  for (std::size_t i = 0; i < truth.size(); ++i)
    right += guessed.data()[i] == truth.data()[i] ? 1 : 0;
  return right / truth.size();
}

}  // namespace classifier
