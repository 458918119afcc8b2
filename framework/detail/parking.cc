#include "ferry/framework/detail/parking.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

#include "ferry/framework/detail/locks.h"

namespace ferry::detail {
namespace {

// Blocking on a driver's event notices its end soonest. So up to this many waits each block a
// thread, and any further ones are polled.
constexpr int kMostBlockedThreads = 8;
constexpr Clock::duration kShortestPause = std::chrono::microseconds(50);
constexpr Clock::duration kLongestPause = std::chrono::milliseconds(1);

bool has_passed(IEvent& event) noexcept {
  try {
    return event.query();
  } catch (...) {
    return true;
  }
}

void block_on(IEvent& event) noexcept {
  try {
    event.synchronize();
  } catch (...) {  // Ignored: the task asks the event for its failure.
  }
}

/// Polls the events that cannot notify a task, and for which no thread is blocking.
class Poller final : public Task {
 public:
  bool park(Task& task, const std::shared_ptr<IEvent>& event) {
    if (has_passed(*event)) return false;
    const bool may_block = ++blocked_ <= kMostBlockedThreads;
    if (may_block) block_on(*event);
    --blocked_;
    if (may_block) return false;
    std::list<Parked> one{{&task, event}};
    const std::lock_guard lock(mutex_);
    arrivals_.splice(arrivals_.end(), one);
    if (!std::exchange(is_running_, true)) submit_from_pool(*this);
    return true;
  }

  void run() noexcept override {
    std::list<Parked> parked;
    for (Clock::duration pause = kShortestPause; take_arrivals(parked);) {
      const Clock::time_point start = Clock::now();
      const std::size_t passed = parked.remove_if([](Parked& one) {
        if (!has_passed(*one.event)) return false;
        one.event.reset();  // The task decides when its backend's objects go.
        submit_from_pool(*one.task);
        return true;
      });
      pause = passed != 0 ? kShortestPause : std::min(2 * pause, kLongestPause);
      std::this_thread::sleep_for(std::max(pause, Clock::now() - start));
    }
  }

 private:
  struct Parked {
    Task* task;
    std::shared_ptr<IEvent> event;
  };

  /// Returns whether there is anything left to wait for.
  bool take_arrivals(std::list<Parked>& parked) noexcept {
    const std::lock_guard lock(mutex_);
    parked.splice(parked.end(), arrivals_);
    return is_running_ = !parked.empty();
  }

  std::atomic<int> blocked_{0};
  Mutex mutex_;
  std::list<Parked> arrivals_;
  bool is_running_ = false;
};

}  // namespace

bool park(Task& task, const std::shared_ptr<IEvent>& event) noexcept {
  try {
    auto* const notifying = find_extension<INotifying>(*event);
    return notifying ? notifying->submit_when_passed(task)
                     : of_this_process<Poller>().park(task, event);
  } catch (const std::bad_alloc&) {
    block_on(*event);
    return false;
  }
}

}  // namespace ferry::detail
