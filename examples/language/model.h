// GPT-2 on any device, whether or not its weights fit there.
#pragma once

#include <span>

#include "examples/language/weights.h"

namespace gpt2 {

class Model {
 public:
  /// For a text of up to `capacity` tokens. Throws `kInvalidArgument` if the model has fewer
  /// places.
  Model(const ferry::Stream& stream, Weights weights, std::int64_t capacity);

  /// Adds tokens to the text, and puts the scores of the next into `logits`.
  void feed(std::span<const int> tokens, const Tensor& logits);

 private:
  ferry::Stream stream_;
  Weights weights_;
  std::vector<Tensor> caches_;
  std::int64_t position_ = 0;
};

}  // namespace gpt2
