// Parsing JSON that comes from a file, which may be malicious.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace ferry::detail {

inline constexpr std::uint64_t kLongestJson = 100'000'000;

/// Throws `kIo` unless `text` is an object, at most 8 deep and with no repeated keys. `what` names
/// it in the message.
nlohmann::json parse_object(const std::string& text, const std::string& what);

}  // namespace ferry::detail
