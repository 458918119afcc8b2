// Sharing a loop among the host's cores, on the threads that Ferry's own work uses.
#pragma once

#include <cstdint>
#include <functional>

#include "ferry/framework/api.h"

namespace ferry::native {

/// The most threads that one `for_each_part` can use, counting the caller. This is the first number
/// in `OMP_NUM_THREADS`, if that is set. Otherwise it is the number of cores that the process may
/// use, divided among the ranks of an `mpi::Communicator` that share those cores.
FERRY_API int thread_count() noexcept;

/// Calls `work(part)` for each `part` from 0 to `parts - 1`, on this thread and on any of Ferry's
/// threads that are free. Blocks until all parts have ended. If any of them threw, the others still
/// run, and the first exception is then rethrown.
///
/// All the loops of a process share `thread_count() - 1` helper threads, so parts may run one after
/// another, and one part must never wait for another. Loops may nest. Acquire tensors before the
/// loop: a part that waits for a guard that the caller holds waits for ever.
FERRY_API void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work);

}  // namespace ferry::native

namespace ferry::detail {

/// Declares that `processes` processes run on the same cores. Unless `OMP_NUM_THREADS` is set,
/// `thread_count` falls to this process's share, and never rises again.
FERRY_API void share_cores(int processes) noexcept;

}  // namespace ferry::detail
