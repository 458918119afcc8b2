// GPT-2's parameters, mapped from the published files.
#pragma once

#include <filesystem>
#include <vector>

#include "ferry/ferry.h"

namespace gpt2 {

using Tensor = ferry::AnyTensor;

struct Weights {
  /// From config.json and model.safetensors. Throws `kIo`, naming the file.
  explicit Weights(const std::filesystem::path& folder);

  struct Affine {
    Tensor weight;
    Tensor bias;
  };
  struct Layer {
    Affine attention_norm, attention, attention_out, mlp_norm, mlp_in, mlp_out;
  };

  std::int64_t heads = 0;
  double epsilon = 0;
  int end_token = -1;
  Tensor tokens;
  Tensor positions;
  std::vector<Layer> layers;
  Affine final_norm;
};

}  // namespace gpt2
