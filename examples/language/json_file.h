// Reading a model's JSON files.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "ferry/framework/error.h"

namespace gpt2 {

inline ferry::Error bad_file(const std::filesystem::path& path, const std::string& why) {
  return {ferry::ErrorCode::kIo, "cannot use " + path.string() + ": " + why};
}

/// Returns `take(json)`. Throws `kIo`, naming the file, if that or the parsing fails.
template <class Take>
auto from_json_file(const std::filesystem::path& path, Take take) {
  std::ifstream file(path);
  if (!file) throw bad_file(path, "it is missing or unreadable");
  try {
    return take(nlohmann::json::parse(file));
  } catch (const std::exception& error) {
    throw bad_file(path, error.what());
  }
}

}  // namespace gpt2
