// 16-bit floating-point elements, for storage. Arithmetic goes through float.
#pragma once

#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/tensor/dtype.h"

namespace ferry {

/// An IEEE 754 binary16 number. It has no arithmetic of its own, and converts to `float` for that.
struct FERRY_API Half {
  /// Leaves `bits` uninitialised, as for a `float`.
  Half() = default;
  /// Rounds to the nearest value, with ties to even.
  explicit Half(float value) noexcept;
  /// The exact value.
  operator float() const noexcept;

  /// The encoding: 1 sign bit, 5 exponent bits and 10 fraction bits.
  std::uint16_t bits;
};

/// A bfloat16 number, which is the upper half of a `float`. It converts to `float` for arithmetic.
struct FERRY_API BFloat16 {
  /// Leaves `bits` uninitialised, as for a `float`.
  BFloat16() = default;
  /// Rounds to the nearest value, with ties to even.
  explicit BFloat16(float value) noexcept;
  /// The exact value.
  operator float() const noexcept;

  /// The encoding: 1 sign bit, 8 exponent bits and 7 fraction bits.
  std::uint16_t bits;
};

/// A tensor of `Half` has the type `DType::kFloat16`.
template <>
inline constexpr DType dtype_of<Half> = DType::kFloat16;
/// A tensor of `BFloat16` has the type `DType::kBFloat16`.
template <>
inline constexpr DType dtype_of<BFloat16> = DType::kBFloat16;

}  // namespace ferry
