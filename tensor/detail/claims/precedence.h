// When later requests give way to one that is waiting.
#pragma once

#include "ferry/framework/detail/locks.h"

namespace ferry::detail {

/// While a request has precedence, no later one gets in its way, so the guards that it waits for
/// can only become fewer. But one of those may be waiting for a later request in a way that Ferry
/// cannot see, so precedence lapses. It comes back, four times as long, once the guards that
/// outlasted it have ended, and the others have had as much time as they lost.
class Precedence {
 public:
  static constexpr std::chrono::milliseconds kFirstLength{20};

  /// It may begin after `delay`.
  explicit Precedence(Clock::duration delay = {}) noexcept
      : next_change_(Clock::now() + delay), began_(Clock::now() - kFirstLength) {}

  bool is_on() const noexcept { return is_on_; }
  /// Its thread may be busy when it runs out, so others go by the clock.
  bool holds(Clock::time_point now) const noexcept { return is_on_ && now < next_change_; }
  /// When it runs out or, if it is not on, may begin.
  Clock::time_point next_change() const noexcept { return next_change_; }
  /// Whether to expect nothing of a guard that was first found in somebody's way at `noticed`.
  bool is_outlasted_by(Clock::time_point noticed) const noexcept { return noticed <= began_; }

  void begin(Clock::time_point now) noexcept {
    is_on_ = true;
    began_ = now;
    next_change_ = now + length_;
  }
  void lapse(Clock::time_point now) noexcept {
    is_on_ = false;
    next_change_ = now + length_;
    length_ *= 4;
  }

 private:
  bool is_on_ = false;
  Clock::duration length_ = kFirstLength;
  Clock::time_point next_change_;
  Clock::time_point began_;
};

}  // namespace ferry::detail
