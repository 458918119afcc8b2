// The encoding of the names in a zip archive.
#pragma once

#include <string>

namespace ferry::detail {

bool is_utf8(const std::string& text);

/// In UTF-8. An archive can flag its names as UTF-8, but macOS and Info-ZIP often do not, so only
/// a name that is not valid UTF-8 is taken for the format's default, code page 437.
std::string decoded_name(const std::string& name);

}  // namespace ferry::detail
