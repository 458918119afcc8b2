// The invariants and the lock order of docs/architecture.md, asserted in sanitizer builds.
#pragma once

#include <cstdint>

namespace ferry::detail {

#ifdef FERRY_CHECKS
inline constexpr bool kChecks = true;
#else
inline constexpr bool kChecks = false;
#endif

[[noreturn]] void broken_invariant(const char* what, const char* file, int line) noexcept;

/// Other builds compile the condition, but never evaluate it.
#define FERRY_CHECK_THAT(condition, what)                          \
  do {                                                             \
    if (::ferry::detail::kChecks && !(condition))                  \
      ::ferry::detail::broken_invariant(what, __FILE__, __LINE__); \
  } while (false)

/// A thread takes a lock only if all that it holds have a lower number.
enum class LockRank : std::uint8_t {
  kWaitingRoom = 1,
  kResidents = 2,
  kStorage = 3,
};

/// A bit for each rank that this thread holds.
inline thread_local unsigned held_ranks = 0;

inline bool holds_lock(LockRank rank) noexcept {
  return (held_ranks >> static_cast<unsigned>(rank) & 1) != 0;
}

template <class Mutex, LockRank kRank>
class Ranked {
 public:
  void lock() {
    FERRY_CHECK_THAT(held_ranks < kBit, "locks are taken in order");
    mutex_.lock();
    if (kChecks) held_ranks |= kBit;
  }
  void unlock() noexcept {
    if (kChecks) held_ranks &= ~kBit;
    mutex_.unlock();
  }

 private:
  static constexpr unsigned kBit = 1U << static_cast<unsigned>(kRank);
  Mutex mutex_;
};

}  // namespace ferry::detail
