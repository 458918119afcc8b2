#include "ferry/framework/detail/environment.h"

#include <cstdlib>

#include "ferry/framework/error.h"
#include "ferry/framework/hardware.h"

namespace ferry::detail {

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value ? value : "";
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
