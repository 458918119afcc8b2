// When later requests give way to one that is waiting.
#pragma once

#include <optional>

#include "ferry/framework/detail/locks.h"
#include "ferry/tensor/detail/state/function_ref.h"

namespace ferry::detail {

/// While a request has precedence, no later one gets in its way, so the guards that it waits for
/// can only become fewer. But one of those may be waiting for a later request in a way that Ferry
/// cannot see, so precedence lapses. It comes back once the guards that outlasted it have ended,
/// and is then long enough for guards like those.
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

  /// Its time does not run while its own request gives way. Otherwise a long line would fall apart.
  void suspend() noexcept {
    if (is_on_) next_change_ = Clock::time_point::max();
  }
  /// Returns whether it had been suspended.
  bool resume(Clock::time_point now) noexcept;

  /// Begins or lapses if that is due. `is_useless` says whether guards that have outlasted it are
  /// still in the way.
  void update(Clock::time_point now, FunctionRef<bool()> is_useless);

 private:
  bool is_on_ = false;
  bool has_just_resumed_ = false;
  int lapses_ = 0;
  Clock::duration length_ = kFirstLength;
  Clock::time_point next_change_;
  Clock::time_point began_;
  /// Set from a lapse until the guards that caused it have ended.
  std::optional<Clock::time_point> lapsed_;
};

}  // namespace ferry::detail
