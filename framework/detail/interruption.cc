#include "ferry/framework/detail/interruption.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "ferry/framework/detail/locks.h"

namespace ferry::detail {
namespace {

// For this long, a polling thread only yields, since any sleep would lengthen a short wait
// noticeably.
constexpr std::chrono::milliseconds kTimeAwake{5};
// After that, each sleep is the time waited so far divided by this, which bounds the relative
// delay.
constexpr int kShare = 200;

using Check = void (*)();

FERRY_THREAD_LOCAL Check this_check = nullptr;
FERRY_THREAD_LOCAL Clock::time_point next_check{};
FERRY_THREAD_LOCAL bool is_safe = false;

/// A check may run the user's code, which may call Ferry. That call must not inherit the
/// `Interruption` or the `SafeToInterrupt` scope of the wait that is being checked.
struct Unmarked {
  ~Unmarked() { is_safe = was_safe; }
  bool was_safe = std::exchange(is_safe, false);
  Interruption none{nullptr};
};

}  // namespace

Interruption::Interruption(void (*check)()) noexcept : outer_(std::exchange(this_check, check)) {}

Interruption::~Interruption() { this_check = outer_; }

bool Interruption::is_possible() noexcept { return this_check != nullptr; }

void Interruption::check_if_due() {
  const Check check = this_check;
  if (!check || Clock::now() < next_check) return;
  next_check = Clock::now() + kInterval;
  const Unmarked unmarked;
  check();
}

SafeToInterrupt::SafeToInterrupt() noexcept : outer_(std::exchange(is_safe, true)) {}

SafeToInterrupt::~SafeToInterrupt() { is_safe = outer_; }

void SafeToInterrupt::poll_until(const std::function<bool()>& has_ended) {
  if (!is_safe || !this_check) return;
  for (const Clock::time_point start = Clock::now(); !has_ended();) {
    const Clock::duration waited = Clock::now() - start;
    if (waited < kTimeAwake) {
      std::this_thread::yield();
      continue;
    }
    Interruption::check_if_due();
    std::this_thread::sleep_for(
        std::min<Clock::duration>(waited / kShare, Interruption::kInterval));
  }
}

}  // namespace ferry::detail
