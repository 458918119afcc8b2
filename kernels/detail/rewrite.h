// The token-by-token part of a translation; see translator.h.
#pragma once

#include <string>

#include "ferry/kernels/detail/translator.h"

namespace ferry::detail::portable {

/// Translates one body for the device. Each statement of the result comes after a `#line` that
/// names the user's file.
std::string rewrite(Translator& translator, Scope& scope, const Tokens& tokens);

/// A variable's name on the device. It differs for words that only OpenCL reserves, such as `half`.
std::string safe_name(const std::string& name);

}  // namespace ferry::detail::portable
