// Reading a model's JSON files.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "ferry/framework/error.h"

namespace language {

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

/// Null if the object has no such key.
inline const nlohmann::json& option(const nlohmann::json& object, const std::string& key) {
  static const nlohmann::json kNull;
  return object.contains(key) ? object[key] : kNull;
}

[[noreturn]] inline void refuse_option(const std::string& key, const nlohmann::json& value) {
  throw std::runtime_error(key + " is " + value.dump().substr(0, 80) +
                           ", which is not implemented");
}

/// Throws unless the option is absent, null or `usual`.
inline void require(const nlohmann::json& object, const std::string& key,
                    const nlohmann::json& usual = nullptr) {
  const nlohmann::json& value = option(object, key);
  if (!value.is_null() && value != usual) refuse_option(key, value);
}

/// The positive integer at `key`, or `fallback` if it is absent. With a `fallback` of 0, the key is
/// required.
inline std::int64_t count_in(const nlohmann::json& object, const std::string& key,
                             std::int64_t fallback = 0) {
  const nlohmann::json& value = option(object, key);
  if (value.is_null() && fallback != 0) return fallback;
  if (!value.is_number_integer() || value < 1 || value > INT32_MAX)
    throw std::runtime_error(key + " is not a count");
  return value;
}

/// The same for a number above zero.
inline double number_in(const nlohmann::json& object, const std::string& key, double fallback = 0) {
  const nlohmann::json& value = option(object, key);
  if (value.is_null() && fallback != 0) return fallback;
  if (!value.is_number() || !(value > 0))
    throw std::runtime_error(key + " is not a positive number");
  return value;
}

}  // namespace language
