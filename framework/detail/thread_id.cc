#include "ferry/framework/detail/thread_id.h"

#include <pthread.h>

#include <atomic>

namespace ferry::detail {
namespace {

constinit std::atomic<ThreadId> next_thread_id{1};
// These change only while the process has one thread.
constinit ThreadId first_since_fork = 0;
constinit ThreadId survivor = 0;

[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] {
  first_since_fork = next_thread_id;
  survivor = current_thread_id;
});

}  // namespace

ThreadId fresh_thread_id() noexcept { return next_thread_id++; }

bool was_lost_in_fork(ThreadId thread) noexcept {
  return thread < first_since_fork && thread != survivor;
}

}  // namespace ferry::detail
