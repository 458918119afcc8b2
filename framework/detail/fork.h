// What lets a forked child go on using the library, though it has none of the parent's threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

/// For the hot path's thread-locals. With the default TLS model, a shared library reaches them
/// through a function call. With this one, their few dozen bytes come from the loader's static TLS
/// reserve.
#define FERRY_THREAD_LOCAL [[gnu::tls_model("initial-exec")]] constinit thread_local

namespace ferry::detail {

/// Which of Ferry's locks a thread holds. `fork` waits until no other thread holds any, and
/// meanwhile lets no thread take one, so the child finds the data that they guard consistent.
struct LockHolder {
  /// `held` counts the thread's mutexes. It starts from this negative value until the thread is in
  /// the list that `fork` checks, so that `lock` can recognise a new thread by the sign of `held`.
  static constexpr int kUnlisted = INT32_MIN;

  // Only its own thread writes these. Spin locks never nest, and setting a flag is cheaper than
  // counting.
  std::atomic<int> held{kUnlisted};
  std::atomic<bool> holds_spin_lock{false};
  LockHolder* next = nullptr;
};

FERRY_THREAD_LOCAL inline LockHolder this_lock_holder;
inline constinit std::atomic<bool> is_forking{false};
inline constinit std::atomic<std::uint32_t> process_generation{1};

/// Adds the calling thread to the list that `fork` checks, if it is new, and waits for any fork in
/// progress. The caller must hold no lock.
void pass_fork_barrier() noexcept;

/// Never zero, and one higher in a child than in its parent. State that depends on other threads
/// remembers this, and so can tell that they have gone.
inline std::uint32_t generation() noexcept {
  return process_generation.load(std::memory_order_relaxed);
}

/// A singleton that is never destroyed. A forked child gets a new one.
template <class T>
T& of_this_process() {
  struct Instance {
    std::uint32_t born = generation();
    T value;
  };
  static constinit std::atomic<Instance*> current{nullptr};
  Instance* known = current.load(std::memory_order_acquire);
  if (known && known->born == generation()) return known->value;
  auto fresh = std::make_unique<Instance>();
  return current.compare_exchange_strong(known, fresh.get()) ? fresh.release()->value
                                                             : known->value;
}

}  // namespace ferry::detail
