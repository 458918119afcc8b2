// 16-bit floating-point elements, for storage. Arithmetic goes through float.
#pragma once

#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/tensor/dtype.h"

namespace ferry {

/// IEEE binary16. Both types round to the nearest, and ties to even.
struct FERRY_API Half {
  Half() = default;
  explicit Half(float value) noexcept;
  operator float() const noexcept;

  std::uint16_t bits;
};

/// The upper half of a float.
struct FERRY_API BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) noexcept;
  operator float() const noexcept;

  std::uint16_t bits;
};

template <>
inline constexpr DType dtype_of<Half> = DType::kFloat16;
template <>
inline constexpr DType dtype_of<BFloat16> = DType::kBFloat16;

}  // namespace ferry
