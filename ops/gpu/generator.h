// Writing the kernel for a program.
#pragma once

#include "ferry/ops/gpu/mapping.h"

namespace ferry::ops::gpu {

/// As the trace and profilers show it.
const char* kernel_name(const Variant& variant);

/// The kernel takes a pointer for each tensor, then one for the
/// partial results if it is split or finishes, and then the list that `for_each_argument` gives.
std::string source_for(const detail::Program& program, const Variant& variant,
                       const Target& target);

/// How many values of eight bytes a split kernel leaves for each row and split.
int partials_of(const detail::Program& program);

}  // namespace ferry::ops::gpu
