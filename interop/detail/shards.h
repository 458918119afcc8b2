// Finding the safetensors files that a folder or an index stands for.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ferry/interop/detail/input_file.h"

namespace ferry::detail {

/// Each file, as a path from the folder, with the tensors that an index says it has.
using Shards = std::map<std::string, std::vector<std::string>>;

/// From the `weight_map` of an index such as model.safetensors.index.json.
Shards shards_in_index(const InputFile& index);

/// By the rules in docs/embedding.md. Throws if there are none, or the choice would be a guess.
Shards shards_in_folder(const std::filesystem::path& folder);

}  // namespace ferry::detail
