// Packing elements that lie at arbitrary strides.
#pragma once

#include <cstdint>
#include <span>

#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

/// Copies strided elements into `target`, on the host. `first` points to the first element, and
/// `strides` count elements and may be negative or zero.
void gather_into(const AnyTensor& target, const std::byte* first,
                 std::span<const std::int64_t> strides);

}  // namespace ferry::detail
