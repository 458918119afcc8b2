// The library's locks. Unlike the standard ones, they still work in a forked child.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "ferry/framework/detail/fork.h"

namespace ferry::detail {

using Clock = std::chrono::steady_clock;

/// Sleeps while `word` is `expected`, at most until `deadline`. It may also return for no reason.
void sleep_on(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
              Clock::time_point deadline = Clock::time_point::max()) noexcept;
/// Never touches `word`, which may therefore have been destroyed.
void wake(const std::atomic<std::uint32_t>* word, int sleepers = INT32_MAX) noexcept;

/// Costs one atomic operation where a mutex costs two. Never hold it across anything that blocks,
/// or takes another lock.
class SpinLock {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    const bool taken = try_lock();
    if (!taken || is_forking || this_lock_holder.held.load(std::memory_order_relaxed) < 0)
        [[unlikely]]
      lock_slowly(taken);
  }
  [[gnu::always_inline]] void unlock() noexcept {
    holder_.store(0, std::memory_order_release);
    this_lock_holder.holds_spin_lock.store(false, std::memory_order_release);
  }

 private:
  [[gnu::always_inline]] bool try_lock() noexcept {
    this_lock_holder.holds_spin_lock.store(true, std::memory_order_relaxed);
    const std::uint32_t mark = generation();
    return holder_.exchange(mark) != mark;
  }
  [[gnu::cold]] void lock_slowly(bool taken) noexcept;

  /// The `generation` of its holder. With any other value, nobody in this process holds it.
  std::atomic<std::uint32_t> holder_{0};
};

class Mutex {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    const int held = count(1);
    std::uint32_t free = 0;
    const bool taken = word_.compare_exchange_strong(free, generation() << 1);
    if (!taken || held < 0 || is_forking) [[unlikely]]
      lock_slowly(taken);
  }
  [[gnu::always_inline]] void unlock() noexcept {
    if ((word_.exchange(0, std::memory_order_release) & kHasSleepers) != 0) wake(&word_, 1);
    count(-1);
  }

 private:
  static constexpr std::uint32_t kHasSleepers = 1;

  static int count(int change) noexcept {
    const int held = this_lock_holder.held.load(std::memory_order_relaxed) + change;
    this_lock_holder.held.store(held, std::memory_order_release);
    return held;
  }
  [[gnu::cold]] void lock_slowly(bool taken) noexcept;
  /// Returns a value of the word that means that nobody in this process holds the lock.
  std::uint32_t wait_until_free() noexcept;

  /// Zero, or twice the `generation` of its holder, with `kHasSleepers`.
  std::atomic<std::uint32_t> word_{0};
};

/// What `make` gave the first time that this call was reached. It is never destroyed. A plain
/// static would hang a child that is forked while another thread is initialising it.
template <class Make>
auto& once(Make make) {
  using T = decltype(make());
  static constinit std::atomic<T*> known{nullptr};
  if (T* const value = known.load(std::memory_order_acquire)) return *value;
  Mutex own;
  const std::lock_guard holds_off_forks(own);
  static T* const value = new T(make());
  known.store(value, std::memory_order_release);
  return *value;
}

/// The process's one default-constructed `T`, made as by `once`.
template <class T>
T& the() {
  return once([] { return T(); });
}

/// A condition variable. Call every function with its lock held.
class Condition {
 public:
  /// It may return for no reason.
  template <class Lock>
  void wait(Lock& lock, Clock::time_point deadline = Clock::time_point::max()) noexcept {
    const std::uint32_t seen = notices_.load(std::memory_order_relaxed);
    has_sleepers_ = true;
    lock.unlock();
    sleep_on(notices_, seen, deadline);
    lock.lock();
  }
  void notify_all() noexcept {
    if (!has_sleepers_) return;
    has_sleepers_ = false;
    ++notices_;
    wake(&notices_);
  }

 private:
  std::atomic<std::uint32_t> notices_{0};
  bool has_sleepers_ = false;
};

}  // namespace ferry::detail
