// A model's parameters, mapped from the published files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "ferry/ferry.h"

namespace language {

using Tensor = ferry::AnyTensor;

/// Gives the parameter of that name and shape, in float32, float16 or bfloat16.
using Parameters = std::function<Tensor(const std::string& name, const ferry::Shape& shape)>;

class Checkpoint {
 public:
  /// From model.safetensors, or from the shards that model.safetensors.index.json lists. Names may
  /// have `prefix` or lack it. Throws `kIo`, naming the file.
  Checkpoint(const std::filesystem::path& folder, std::string prefix);

  /// Lets a checkpoint serve as `Parameters`. Throws `kIo` if the parameter is missing or does not
  /// fit.
  Tensor operator()(const std::string& name, const ferry::Shape& shape) const;
  /// Whether the checkpoint has both parameters, and their bytes differ.
  bool differ(const std::string& first, const std::string& second) const;

 private:
  /// Null if there is no such parameter.
  const Tensor* find(const std::string& name) const;

  std::filesystem::path path_;
  std::string prefix_;
  std::map<std::string, Tensor> stored_;
};

}  // namespace language
