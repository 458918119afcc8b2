// Settings from environment variables.
#pragma once

#include <cstddef>
#include <string>

namespace ferry::detail {

/// Empty if it is not set, or the program runs with privileges that its user lacks.
std::string environment(const char* name);

/// The same for a variable that turns something on: also empty for a value such as "0" or "false".
std::string environment_unless_off(const char* name);

/// A number of bytes, with K, M or G for powers of 1024. Throws `kInvalidArgument`.
std::size_t size_from_environment(const char* name, std::size_t fallback);

}  // namespace ferry::detail
