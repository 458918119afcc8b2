// Sharing a loop among the host's cores, on the threads that Ferry's own work uses.
#pragma once

#include <cstdint>
#include <functional>

#include "ferry/framework/api.h"

namespace ferry::native {

/// How many threads one loop can get: the first number in OMP_NUM_THREADS, or else the cores that
/// the process may use.
FERRY_API int thread_count() noexcept;

/// Calls `work(part)` for each part in [0, parts), on this thread and on any helpers that are free.
/// Blocks until all have ended, and throws the first exception of any. All the loops of a process
/// share `thread_count() - 1` helpers, so one part must never wait for another. Loops may nest.
/// Acquire tensors before the loop: a part that waits for a guard of the caller's waits for ever.
FERRY_API void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work);

}  // namespace ferry::native
