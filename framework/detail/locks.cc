#include "ferry/framework/detail/locks.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace ferry::detail {
namespace {

constexpr unsigned kSpins = 200;

}  // namespace

void sleep_on(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
              Clock::time_point deadline) noexcept {
  const auto time = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{time / std::nano::den, time % std::nano::den};
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, expected,
          deadline == Clock::time_point::max() ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void wake(const std::atomic<std::uint32_t>* word, int sleepers) noexcept {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, sleepers);
}

// In both `lock_slowly` functions, a thread that already holds another lock does not stop for a
// pending fork, because the fork is waiting for that thread to release its locks.

void SpinLock::lock_slowly(bool taken) noexcept {
  for (LockHolder& self = this_lock_holder;; taken = try_lock()) {
    if (taken && (self.held > 0 || (self.held == 0 && !is_forking))) return;
    if (taken) {
      unlock();
      pass_fork_barrier();
    }
    self.holds_spin_lock = false;
    for (unsigned tries = 0; holder_.load(std::memory_order_relaxed) == generation(); ++tries) {
      // Sleeping lets a holder of lower priority run.
      if (tries > 1000) {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      } else if (tries > kSpins) {
        std::this_thread::yield();
      }
    }
  }
}

void Mutex::lock_slowly(bool taken) noexcept {
  for (const LockHolder& self = this_lock_holder;;) {
    if (taken && (self.held > 1 || self.holds_spin_lock || (self.held == 1 && !is_forking))) return;
    if (taken) {
      unlock();
      pass_fork_barrier();
    } else {
      count(-1);
    }
    std::uint32_t free = wait_until_free();
    count(1);
    taken = word_.compare_exchange_strong(free, generation() << 1 | kHasSleepers);
  }
}

std::uint32_t Mutex::wait_until_free() noexcept {
  for (unsigned tries = 0;; ++tries) {
    std::uint32_t seen = word_.load(std::memory_order_relaxed);
    if (seen >> 1 != generation()) return seen;
    if (tries > kSpins && word_.compare_exchange_weak(seen, seen | kHasSleepers))
      sleep_on(word_, seen | kHasSleepers);
  }
}

}  // namespace ferry::detail
