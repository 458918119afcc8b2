// Keeping a thread from running far ahead of the streams that use its memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// A pool's backlog is its freed blocks that unfinished work still uses. A thread that enqueues
/// faster than the streams run would keep allocating new blocks, so once the backlog is large, the
/// thread waits for some of that work first. The work may itself be waiting for that thread, so if
/// none of it ends in time, the allowed backlog grows instead.
class Backlog {
 public:
  /// One block. It is held up by `work`, and perhaps by more.
  struct Item {
    Stamp work;
    std::size_t weight;
  };

  /// A small block counts as 4 KiB, to cover the bookkeeping for it and for its work.
  static std::size_t weight_of(std::size_t bytes) noexcept {
    return std::max<std::size_t>(bytes, 4096);
  }

  /// Counts a new block of `size`, in a pool where tensors have held at most `peak`. Returns true
  /// if so much has been allocated since the last true that the caller should call `limit`.
  bool is_due(std::size_t size, std::size_t peak) noexcept;
  /// Blocks if `items` are more than is allowed.
  void limit(std::vector<Item> items, std::size_t size, std::size_t peak);

 private:
  std::atomic<std::size_t> made_{0};
  /// The larger allowance that applies after a wait has timed out. Otherwise zero.
  std::atomic<std::size_t> raised_allowance_{0};
  std::atomic<int> standstills_{0};
};

}  // namespace ferry::detail
