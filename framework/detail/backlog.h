// Keeping a thread from running far ahead of the streams that use its memory.
#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// A pool's backlog is its freed blocks that work still uses. Each new block adds to what the
/// process holds, so once the backlog is large, a thread that needs one waits for a part to end.
/// The work may itself be waiting for that thread, so if none ends, the allowance grows instead.
class Backlog {
 public:
  /// One block. It is held up by `work`, and perhaps by more.
  struct Item {
    Stamp work;
    std::size_t weight;
  };

  /// A small block costs more than its bytes: it has a record, and its work has one.
  static std::size_t weight_of(std::size_t bytes) noexcept {
    return std::max<std::size_t>(bytes, 4096);
  }

  /// Counts a new block of `size`, in a pool where tensors have held at most `peak`. Returns
  /// whether enough has been made since the last time that the backlog is worth adding up.
  bool is_due(std::size_t size, std::size_t peak) noexcept;
  /// Blocks if `items` are more than is allowed.
  void limit(std::vector<Item> items, std::size_t size, std::size_t peak);

 private:
  std::atomic<std::size_t> made_{0};
  /// Zero, unless the backlog has stood still.
  std::atomic<std::size_t> raised_allowance_{0};
  std::atomic<int> standstills_{0};
};

}  // namespace ferry::detail
