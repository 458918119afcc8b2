// Predicting after which accesses another stream will want an event.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace ferry::detail {

/// Recording an event after every access is slow, and recording one late waits for unrelated work.
/// So if another stream has used a storage after every third access, this asks for an event after
/// each of the first three accesses that follow such a crossing.
class Crossings {
 public:
  /// Some work had to wait for another stream's.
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
  // After a longer run than this, only the access that ended the last run gets an event.
  static constexpr std::uint64_t kLongestWindow = 64;
  std::uint64_t run_ = 0;  // Accesses since the last crossing.
  std::uint64_t window_ = 0;
  std::uint64_t last_run_ = 0;
};

}  // namespace ferry::detail
