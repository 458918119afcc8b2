#include "ferry/tensor/strides.h"

#include <algorithm>

namespace ferry::detail {

Strides& Strides::operator=(const Strides& other) {
  if (this != &other) std::ranges::copy(other.values(), resize(other.rank_).begin());
  return *this;
}

Strides& Strides::operator=(Strides&& other) noexcept {
  if (other.rank_ <= kSmall) std::copy_n(other.small_, other.rank_, small_);
  spilled_ = std::move(other.spilled_);
  rank_ = std::exchange(other.rank_, 0);
  return *this;
}

void Strides::spill(std::size_t rank) { spilled_ = std::make_unique<std::int64_t[]>(rank); }

}  // namespace ferry::detail
