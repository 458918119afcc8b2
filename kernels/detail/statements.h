// Statements of C++ that OpenCL C lacks, put in terms of those that it has.
#pragma once

#include "ferry/kernels/detail/tokens.h"

namespace ferry::detail::portable {

/// Rewrites `for (x : array)`, `for (x : {a, b})`, and an `if` or `switch` that declares a
/// variable.
Tokens with_plain_statements(Tokens body);

}  // namespace ferry::detail::portable
