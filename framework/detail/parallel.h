// Spreading the host's share of a transfer over threads.
#pragma once

#include <cstddef>
#include <functional>

namespace ferry::detail {

/// Calls `work` here, and on as many other threads as `bytes` of copying are worth. Each call must
/// take pieces until none is left, since some may never be made. Throws the first failure.
void in_parallel(std::size_t bytes, const std::function<void()>& work);

}  // namespace ferry::detail
