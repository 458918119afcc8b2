// Bringing a view's elements to the host for saving, with little memory.
#pragma once

#include <functional>
#include <span>

#include "ferry/tensor/shared_tensor.h"

namespace ferry::detail {

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// Gives `sink` the elements in row-major order. What is not dense and on the host already goes
/// through a buffer of 4 MiB, so it need not fit the host's budget. Throws as a read does.
void for_each_piece(const AnyView& view, const ByteSink& sink);

}  // namespace ferry::detail
