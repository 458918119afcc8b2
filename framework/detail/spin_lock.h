// A lock for short stretches of bookkeeping.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace ferry::detail {

/// Costs one atomic operation where a mutex costs two. Never hold it across anything that blocks.
class SpinLock {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) lock_contended();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void lock_contended() noexcept {
    for (unsigned tries = 0;
         held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire);
         ++tries) {
      // Sleeping lets a holder of lower priority run.
      if (tries > 1000) {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      } else if (tries > 200) {
        std::this_thread::yield();
      }
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace ferry::detail
