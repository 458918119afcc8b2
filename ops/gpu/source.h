// The kernels that are compiled at run time.
#pragma once

#include <string>

#include "ferry/ferry.h"

namespace ferry::ops::gpu {

/// Defines T, and what common.cu has.
std::string prelude(DType dtype);

/// A character for each type of number, for the key of a cached kernel.
constexpr char key_of(DType dtype) {
  return static_cast<char>(static_cast<std::size_t>(dtype.kind) * 16 + dtype.size);
}

/// From attention.cu and products.cu.
Kernel fixed_kernel(const Stream& stream, DType dtype, const char* name);

constexpr std::int64_t blocks_for(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

}  // namespace ferry::ops::gpu
