#include "ferry/framework/detail/environment.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "ferry/framework/error.h"
#include "ferry/framework/hardware.h"

namespace ferry::detail {

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value ? value : "";
}

bool means_off(std::string_view value) noexcept {
  constexpr std::array<std::string_view, 4> kWords{"0", "false", "no", "off"};
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return std::ranges::equal(value, word, {}, lower); });
}

std::string environment_unless_off(const char* name) {
  const std::string value = environment(name);
  return means_off(value) ? "" : value;
}

std::size_t size_from_environment(const char* name, std::size_t fallback) {
  const std::string text = environment(name);
  try {
    return text.empty() ? fallback : parse_bytes(text);
  } catch (const Error& error) {
    throw Error(error.code(), name + std::string(": ") + error.what());
  }
}

}  // namespace ferry::detail
