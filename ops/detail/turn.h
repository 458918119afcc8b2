// Taking turns at a device among the threads that work in pieces.
#pragma once

#include <cstdint>

#include "ferry/ferry.h"

namespace ferry::ops::detail {

/// Work in pieces or tiles retains nearly all of a device's room, and nobody waits for retained
/// memory as they do for a guard. So two threads that did such work at once would refuse each
/// other.
class Turn {
 public:
  /// Blocks while threads that came earlier make progress. One that has made none for three seconds
  /// may be waiting for this thread, and is passed. A thread may take turns within its own.
  explicit Turn(const Device& device);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// For the thread's turn, after each piece.
  static void note_progress() noexcept;

 private:
  bool is_outermost_;
  std::uint64_t ticket_ = 0;
};

}  // namespace ferry::ops::detail
