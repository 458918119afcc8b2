#include "ferry/tensor/detail/claims/precedence.h"

#include <algorithm>
#include <utility>

namespace ferry::detail {
namespace {

// Limits how long precedence grows if guards end soon after each lapse. Those guards were probably
// waiting for the lapse, so no length would be enough.
constexpr Clock::duration kLongestForShortGuards = std::chrono::milliseconds(500);

}  // namespace

bool Precedence::resume(Clock::time_point now) noexcept {
  if (next_change_ != Clock::time_point::max()) return false;
  next_change_ = now + length_;
  // A guard that outlasted the precedence of the request ahead counts as having outlasted this one
  // too. Otherwise each request in the queue would wait for it in turn.
  began_ = now - kFirstLength;
  has_just_resumed_ = true;
  return true;
}

void Precedence::update(Clock::time_point now, FunctionRef<bool()> is_useless) {
  if (is_on_) {
    const bool checks = std::exchange(has_just_resumed_, false);
    if (now < next_change_ && !(checks && is_useless())) {
      if (checks) began_ = now;
      return;
    }
    is_on_ = false;
    lapsed_ = now;
    // After each lapse, wait longer before beginning again, so that other requests get more of the
    // time.
    next_change_ = now + length_ * ++lapses_;
    return;
  }
  if ((!lapsed_ && now < next_change_) || is_useless()) return;
  if (lapsed_) {
    const Clock::duration overrun = now - *lapsed_;
    length_ = std::min(length_ + 2 * overrun, std::max(kLongestForShortGuards, 4 * overrun));
    lapsed_.reset();
  }
  if (now < next_change_) return;
  is_on_ = true;
  began_ = now;
  next_change_ = now + length_;
}

}  // namespace ferry::detail
