// What the process holds, for tests of bounded resources.
#pragma once

#include <malloc.h>

#include <cstdint>
#include <filesystem>
#include <iterator>

namespace ferry::testing {

inline std::int64_t thread_total() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// What `malloc` has handed out. It is zero under the sanitizers, which have their own.
inline std::int64_t heap_bytes() {
  const struct mallinfo2 info = mallinfo2();
  return static_cast<std::int64_t>(info.uordblks + info.hblkhd);
}

/// `heap_bytes` plus the free gaps between `malloc`'s blocks, which the system cannot use either.
inline std::int64_t heap_extent() {
  const struct mallinfo2 info = mallinfo2();
  return static_cast<std::int64_t>(info.arena + info.hblkhd);
}

}  // namespace ferry::testing
