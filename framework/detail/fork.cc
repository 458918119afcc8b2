#include "ferry/framework/detail/fork.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

namespace ferry::detail {
namespace {

// A lock can be held across a driver call that does not return soon. The fork then goes ahead, and
// the child takes that lock over.
constexpr std::chrono::seconds kLongestWaitForLocks{1};

constinit std::mutex list_mutex;  // Held from before a fork until after it.
constinit LockHolder* first_holder = nullptr;

void unlist(void* holder) {
  const std::lock_guard lock(list_mutex);
  LockHolder** link = &first_holder;
  while (*link && *link != holder) link = &(*link)->next;
  if (*link) *link = (*link)->next;
}

void before_fork() {
  pass_fork_barrier();
  list_mutex.lock();
  ++this_lock_holder.held;  // So that other handlers of this fork can use the library.
  is_forking = true;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForLocks;
  for (const LockHolder* holder = first_holder; holder; holder = holder->next) {
    while (holder != &this_lock_holder && (holder->held != 0 || holder->holds_spin_lock) &&
           std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void after_fork() {
  is_forking = false;
  --this_lock_holder.held;
  list_mutex.unlock();
}

void in_child() {
  ++process_generation;
  first_holder = &this_lock_holder;
  first_holder->next = nullptr;
  after_fork();
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, after_fork, in_child);

}  // namespace

void pass_fork_barrier() noexcept {
  // A pthread key's destructor runs after those of thread_local objects, which may still call
  // Ferry.
  static pthread_key_t key;
  static bool has_key = false;
  const std::lock_guard lock(list_mutex);
  LockHolder& self = this_lock_holder;
  if (self.held >= 0) return;
  self.held = 0;
  has_key = has_key || pthread_key_create(&key, unlist) == 0;
  if (!has_key || pthread_setspecific(key, &self) != 0) return;
  self.next = first_holder;
  first_holder = &self;
}

}  // namespace ferry::detail
