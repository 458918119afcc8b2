// The kernels that are compiled at run time.
#pragma once

#include <string>

#include "ferry/ferry.h"

namespace ferry::ops::gpu {

/// Defines T, and what common.cu has.
std::string prelude(DType dtype);

/// From rows.cu and products.cu.
Kernel fixed_kernel(const Stream& stream, DType dtype, const char* name);

constexpr std::int64_t blocks_for(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

}  // namespace ferry::ops::gpu
