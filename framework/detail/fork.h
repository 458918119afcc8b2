// What lets a forked child go on using the library, though it has none of the parent's threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

/// For the hot path's thread-locals, which a shared library otherwise reaches through a call. The
/// library's few dozen bytes of them then come from the reserve that the loader keeps for this.
#define FERRY_THREAD_LOCAL [[gnu::tls_model("initial-exec")]] constinit thread_local

namespace ferry::detail {

/// A thread's part in a fork. `fork` waits until no other thread holds a lock of the library's, and
/// meanwhile lets none take one, so the child finds everything that they guard in order.
struct LockHolder {
  /// Added to `held`, which counts mutexes, until `fork` knows of the thread, so that a lock need
  /// not test both.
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

/// Lists the calling thread if it is new, and waits for a fork in progress. It holds no lock.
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
