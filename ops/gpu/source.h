// The kernels that are compiled at run time.
#pragma once

#include <bit>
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

/// For `quotient` in prelude.cl, by Granlund and Montgomery's method.
constexpr std::uint64_t magic_for(std::int64_t extent) {
  const auto divisor = static_cast<std::uint64_t>(extent);
  const std::uint64_t shift = std::bit_width(divisor - 1);
  return shift << 32 | ((((std::uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
}

}  // namespace ferry::ops::gpu
