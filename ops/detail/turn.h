// Taking turns at a device among the threads that work in pieces.
#pragma once

#include <cstdint>

#include "ferry/ferry.h"

namespace ferry::ops::detail {

/// Gives one thread at a time the right to run in pieces or tiles on a device. Such work retains
/// nearly all of the device's memory. An allocation waits for memory that a guard holds, but not
/// for retained memory, so two such threads at once would give each other `kOutOfMemory`.
class Turn {
 public:
  /// Blocks until the threads that came earlier have finished. If the thread whose turn it is makes
  /// no progress for three seconds, it may be waiting for this thread, so its turn is ended. A
  /// `Turn` inside another on the same thread does nothing.
  explicit Turn(const Device& device);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// Call this after each piece, so that waiting threads see that the turn is making progress.
  static void note_progress() noexcept;

 private:
  bool is_outermost_;
  std::uint64_t ticket_ = 0;
};

}  // namespace ferry::ops::detail
