#include "examples/classifier/model.h"

#include <algorithm>
#include <random>

#include "ferry/ops/ops.h"

namespace mlp {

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
  ferry::ops::argmax(stream_, predict(rows), guesses);
  const auto [guessed, truth] =
      ferry::acquire(ferry::host(), ferry::read(guesses), ferry::read(labels));
  double right = 0;
  for (std::size_t i = 0; i < truth.size(); ++i)
    right += guessed.data()[i] == truth.data()[i] ? 1 : 0;
  return right / truth.size();
}

}  // namespace mlp
