// Which thread a guard counts as belonging to.
#pragma once

#include <cstdint>

#include "ferry/framework/detail/fork.h"

namespace ferry::detail {

/// Never zero, and never used again, unlike the system's ids. One thread of the pool does the work
/// of many streams, and takes each one's id for that time.
using ThreadId = std::uint64_t;

ThreadId fresh_thread_id() noexcept;

FERRY_THREAD_LOCAL inline ThreadId current_thread_id = 0;

inline ThreadId this_thread_id() noexcept {
  if (current_thread_id == 0) [[unlikely]]
    current_thread_id = fresh_thread_id();
  return current_thread_id;
}

/// Whether `thread` belonged to the parent process, and so does not exist in this forked child.
bool was_lost_in_fork(ThreadId thread) noexcept;

}  // namespace ferry::detail
