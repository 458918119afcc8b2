// A model's parameters, mapped from the published files.
#pragma once

#include <filesystem>
#include <functional>

#include "ferry/ferry.h"

namespace language {

using Tensor = ferry::AnyTensor;

/// Gives the parameter of that name and shape, in float32, float16 or bfloat16.
using Parameters = std::function<Tensor(const std::string& name, const ferry::Shape& shape)>;

/// From model.safetensors, or from the shards that model.safetensors.index.json lists. Names may
/// have `prefix` or lack it. This and the result throw `kIo`, naming the file.
Parameters load_parameters(const std::filesystem::path& folder, const std::string& prefix);

}  // namespace language
