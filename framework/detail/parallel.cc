#include "ferry/framework/detail/parallel.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_pool.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kMostThreads = 16;
constexpr std::size_t kBytesWorthAThread = std::size_t{1} << 20;
// This many threads keep up with a device's link when the memory bus is quiet. More threads help
// only in a long copy on a busy bus.
constexpr std::size_t kUsualThreads = 8;
constexpr std::size_t kBytesWorthAnExtraThread = std::size_t{8} << 20;

/// A helper that starts after the caller has finished does nothing.
class Job {
 public:
  explicit Job(const std::function<void()>& work) : work_(&work) {}

  void help() {
    std::unique_lock lock(mutex_);
    const auto* const work = work_;
    if (!work) return;
    ++active_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      (*work)();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (!failure_) failure_ = std::move(failure);
    if (--active_ == 0) idle_.notify_all();
  }

  void finish() {
    std::unique_lock lock(mutex_);
    work_ = nullptr;
    while (active_ != 0) idle_.wait(lock);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  Mutex mutex_;
  Condition idle_;
  const std::function<void()>* work_;
  int active_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

void in_parallel(std::size_t bytes, const std::function<void()>& work) {
  const std::size_t most = std::min<std::size_t>(kMostThreads, cores());
  const std::size_t threads = std::min({most, bytes / kBytesWorthAThread,
                                        std::max(kUsualThreads, bytes / kBytesWorthAnExtraThread)});
  if (threads < 2) return work();
  const auto job = std::make_shared<Job>(work);
  try {
    for (std::size_t started = 1; started < threads; ++started) {
      if (!try_run_in_pool([job] { job->help(); })) break;
    }
  } catch (...) {  // Ignored: fewer threads do the same work.
  }
  job->help();
  job->finish();
}

}  // namespace ferry::detail
