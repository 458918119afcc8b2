#include "ferry/tensor/half.h"

#include <bit>
#include <cmath>

namespace ferry {

using Native = _Float16;

Half::Half(float value) noexcept : bits(std::bit_cast<std::uint16_t>(static_cast<Native>(value))) {}

Half::operator float() const noexcept { return std::bit_cast<Native>(bits); }

BFloat16::BFloat16(float value) noexcept {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  bits = std::isnan(value) ? (wide >> 16) | 0x40 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
}

BFloat16::operator float() const noexcept {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

}  // namespace ferry
