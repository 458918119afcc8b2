// The whole source of a kernel's variant for a device, and the arguments that it takes.
//
// The entry point takes a pointer for each parameter that is not a value, one more for a
// reduction's partial results, and then a single struct with all the numbers. In order, each in 8
// bytes or a multiple of that, those are:
//   the begin and the extent of each axis of the range
//   for a reduction, how many partial results there are
//   for each parameter: a value; or its offset in bytes, then the stride and extent of each axis
#pragma once

#include <string>

#include "ferry/kernels/detail/translator.h"
#include "ferry/kernels/detail/variant.h"

namespace ferry::detail::portable {

std::string entry_name(const Program& program, const Variant& variant);

std::vector<std::string> options_for(const Dialect& dialect);

std::string source_for(const Program& program, const Variant& variant, const Dialect& dialect);

}  // namespace ferry::detail::portable
