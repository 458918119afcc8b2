// When later requests give way to one that is waiting.
#pragma once

#include <optional>

#include "ferry/framework/detail/locks.h"
#include "ferry/tensor/detail/state/function_ref.h"

namespace ferry::detail {

/// Keeps a waiting request from starving. While a request has precedence, later requests that
/// conflict with it queue behind it, so the guards in its way can only become fewer.
///
/// One of those guards may itself be waiting for a later request in a way that Ferry cannot see,
/// such as at a barrier. So precedence *lapses* after a while. It comes back once the guards that
/// outlasted it have ended, and is then made long enough for such guards.
class Precedence {
 public:
  static constexpr std::chrono::milliseconds kFirstLength{20};

  /// Precedence begins at the first `update` after `delay`.
  explicit Precedence(Clock::duration delay = {}) noexcept
      : next_change_(Clock::now() + delay), began_(Clock::now() - kFirstLength) {}

  bool is_on() const noexcept { return is_on_; }
  /// Whether precedence is on and has not run out. Other threads use this rather than `is_on`,
  /// because the waiting thread may be too busy to end it on time.
  bool holds(Clock::time_point now) const noexcept { return is_on_ && now < next_change_; }
  /// When precedence runs out or, if it is off, when it may begin.
  Clock::time_point next_change() const noexcept { return next_change_; }
  /// Whether a guard that was first found in the way at `noticed` was there before precedence last
  /// began. Holding other requests back is then unlikely to end it.
  bool is_outlasted_by(Clock::time_point noticed) const noexcept { return noticed <= began_; }

  /// Stops the clock while this request is itself queuing behind another. Otherwise the requests
  /// far back in a long queue would lose their precedence before their turn came.
  void suspend() noexcept {
    if (is_on_) next_change_ = Clock::time_point::max();
  }
  /// Restarts the clock, and returns whether it had been suspended.
  bool resume(Clock::time_point now) noexcept;

  /// Begins precedence or lets it lapse, if either is due. `is_useless` says whether guards that
  /// have outlasted it are still in the way.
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
