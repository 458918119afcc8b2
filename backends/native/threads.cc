#include "ferry/backends/native/threads.h"

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>

#include "ferry/framework/detail/environment.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_pool.h"

namespace ferry::native {
namespace {

using detail::Clock;

// Waking a thread takes longer than many loops do, and the next loop often follows at once.
constexpr std::chrono::microseconds kSpin{300};
constexpr long kMostThreads = 4096;

/// Returns whether `condition` came true. Yielding leaves the core to any thread with real work.
template <class Condition>
bool spin_until(Condition condition) {
  for (const auto end = Clock::now() + kSpin; Clock::now() < end; std::this_thread::yield()) {
    for (int looks = 0; looks < 2000; ++looks) {
      if (condition()) return true;
    }
  }
  return false;
}

/// One call of `for_each_part`.
class Loop : public boost::intrusive::list_base_hook<> {
 public:
  Loop(std::int64_t parts, const std::function<void(std::int64_t)>& work)
      : parts_(parts), work_(work) {}

  bool has_parts_left() const noexcept { return next_.load(std::memory_order_relaxed) < parts_; }

  void run_parts() noexcept {
    for (std::int64_t part = 0; (part = next_++) < parts_;) {
      try {
        work_(part);
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
    }
  }

  void add_helper() noexcept { helpers_ += kOneHelper; }
  /// The loop may be gone as soon as this has begun.
  void remove_helper() noexcept {
    const auto* const word = &helpers_;
    if (helpers_.fetch_sub(kOneHelper) == kOneHelper + kOwnerSleeps) detail::wake(word);
  }

  /// Once no helper can be added.
  void finish() {
    if (!spin_until([&] { return helpers_ == 0; })) {
      for (std::uint32_t seen = 0; (seen = helpers_ |= kOwnerSleeps) != kOwnerSleeps;)
        detail::sleep_on(helpers_, seen);
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr std::uint32_t kOwnerSleeps = 1;
  static constexpr std::uint32_t kOneHelper = 2;

  const std::int64_t parts_;
  const std::function<void(std::int64_t)>& work_;
  std::atomic<std::int64_t> next_{0};
  std::atomic<std::uint32_t> helpers_{0};
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;
};

/// The open loops of the process, and the threads of the pool that help with them.
class Team {
 public:
  void run(Loop& loop, std::int64_t helpers_wanted) {
    {
      const std::lock_guard lock(lock_);
      loops_.push_back(loop);
      ++loops_opened_;
    }
    recruit(loop, helpers_wanted);
    loop.run_parts();
    {
      const std::lock_guard lock(lock_);
      loops_.erase(loops_.iterator_to(loop));
    }
    loop.finish();
  }

 private:
  void recruit(const Loop& loop, std::int64_t wanted) noexcept {
    for (wanted -= helpers_ - busy_helpers_; wanted > 0 && loop.has_parts_left() && take_place();
         --wanted) {
      try {
        detail::run_in_pool([this] { help(); });
      } catch (...) {  // Fewer threads do the same work.
        --helpers_;
        return;
      }
    }
  }

  void help() noexcept {
    for (std::uint64_t seen = 0;;) {
      const auto has_news = [&] { return loops_opened_ != seen; };
      if (!has_news() && (detail::pool_has_backlog() || !spin_until(has_news))) {
        // A loop that has opened just now may have counted on this helper.
        --helpers_;
        if (!has_news() || !take_place()) return;
      }
      seen = loops_opened_;
      while (Loop* const loop = join()) {
        ++busy_helpers_;
        loop->run_parts();
        --busy_helpers_;
        loop->remove_helper();
      }
    }
  }

  /// Counts one more helper, unless there are enough.
  bool take_place() noexcept {
    for (int count = helpers_; count + 1 < thread_count();) {
      if (helpers_.compare_exchange_weak(count, count + 1)) return true;
    }
    return false;
  }

  Loop* join() noexcept {
    const std::lock_guard lock(lock_);
    const auto found = std::ranges::find_if(loops_, &Loop::has_parts_left);
    if (found == loops_.end()) return nullptr;
    found->add_helper();
    return &*found;
  }

  detail::SpinLock lock_;
  boost::intrusive::list<Loop> loops_;
  std::atomic<int> helpers_{0};
  std::atomic<int> busy_helpers_{0};
  // Idle helpers spin on this, so it has a line of the cache to itself.
  alignas(64) std::atomic<std::uint64_t> loops_opened_{0};
};

}  // namespace

int thread_count() noexcept {
  return detail::once([] {
    const long asked = std::strtol(detail::environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
    return asked > 0 ? static_cast<int>(std::min(asked, kMostThreads)) : detail::cores();
  });
}

void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work) {
  Loop loop(parts, work);
  if (parts > 1 && thread_count() > 1) return detail::of_this_process<Team>().run(loop, parts - 1);
  loop.run_parts();
  loop.finish();
}

}  // namespace ferry::native
