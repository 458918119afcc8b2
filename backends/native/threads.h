// Sharing a loop among the host's cores, on the threads that Ferry's own work uses.
#pragma once

#include <cstdint>
#include <functional>

#include "ferry/framework/api.h"

namespace ferry::native {

/// How many threads one loop can get: the first number in OMP_NUM_THREADS, or else the cores that
/// the process may use, divided among the ranks of an `mpi::Communicator` that may use them too.
FERRY_API int thread_count() noexcept;

/// Calls `work(part)` for each part in [0, parts), on this thread and on any helpers that are free.
/// Blocks until all have ended, and throws the first exception of any. All the loops of a process
/// share `thread_count() - 1` helpers, so one part must never wait for another. Loops may nest.
/// Acquire tensors before the loop: a part that waits for a guard of the caller's waits for ever.
FERRY_API void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work);

}  // namespace ferry::native

namespace ferry::detail {

/// Says that this many processes run on the same cores. Unless OMP_NUM_THREADS is set,
/// `thread_count` falls to this one's share. It never rises again.
FERRY_API void share_cores(int processes) noexcept;

}  // namespace ferry::detail
