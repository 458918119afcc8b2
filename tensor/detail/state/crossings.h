// Predicting after which accesses another stream will want an event.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace ferry::detail {

/// Recording an event after every access is slow, and recording one late waits for unrelated work.
/// A *crossing* is when work on a storage has to wait for another stream. If there has been one
/// after every third access, this asks for an event after each of the first three accesses that
/// follow a crossing.
class Crossings {
 public:
  /// Call when work on the storage has had to wait for another stream.
  void crossed() noexcept {
    if (run_ == 0) return;
    if (run_ <= kLongestWindow) window_ = std::max(window_, run_);
    last_run_ = std::exchange(run_, 0);
  }
  /// Whether the access that is beginning should end with an event.
  bool accessed() noexcept {
    ++run_;
    return run_ <= window_ || run_ == last_run_;
  }

 private:
  // If more accesses than this came between two crossings, only the access with that same count
  // gets an event next time.
  static constexpr std::uint64_t kLongestWindow = 64;
  std::uint64_t run_ = 0;  // Accesses since the last crossing.
  std::uint64_t window_ = 0;
  std::uint64_t last_run_ = 0;
};

}  // namespace ferry::detail
