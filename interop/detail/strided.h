// Packing elements that lie at arbitrary strides.
#pragma once

#include <cstdint>
#include <span>

#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

/// Fills `target`, on the host, from the elements at `first` and whole `strides` of them from
/// there.
void gather_into(const AnyTensor& target, const std::byte* first,
                 std::span<const std::int64_t> strides);

}  // namespace ferry::detail
