#include "ferry/framework/host_stream.h"

#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <mutex>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/parking.h"
#include "ferry/framework/detail/thread_id.h"
#include "ferry/framework/error.h"

namespace ferry {

class HostStream::Queue final : public std::enable_shared_from_this<Queue>, public detail::Task {
 public:
  /// One of the two is set.
  struct Step {
    std::function<void()> function;
    std::shared_ptr<IEvent> event = nullptr;
  };

  void push(Step step) {
    const auto lock = locked();
    if (!scheduled_) {
      detail::submit(*this);
      scheduled_ = shared_from_this();
    }
    steps_->emplace_back();  // If this throws, the step is destroyed after the lock is released.
    steps_->back() = std::move(step);
    ++pushed_;
  }

  std::uint64_t pushed() {
    const auto lock = locked();
    return pushed_;
  }

  /// Whether the first `count` steps have ended. Throws if one of them did.
  bool reached(std::uint64_t count, bool block) {
    auto lock = locked();
    while (block && ended_ < count) {
      first_awaited_ = std::min(first_awaited_, count);
      progressed_.wait(lock);
    }
    if (ended_ < count) return false;
    if (failure_ && succeeded_ < count) std::rethrow_exception(failure_);
    return true;
  }

  bool submit_when_reached(std::uint64_t count, detail::Task& task) {
    const auto lock = locked();
    if (ended_ < count) followers_.emplace(count, &task);
    return ended_ < count;
  }

  void run() noexcept override {
    std::shared_ptr<Queue> self;  // It may be the last owner, and so must outlive the lock.
    std::unique_lock lock(mutex_);
    const std::uint32_t born = generation_;
    detail::current_thread_id = thread_;
    while (!steps_->empty()) {
      Step& step = steps_->front();
      const bool has_failed = failure_ != nullptr;
      lock.unlock();
      if (step.event && !std::exchange(has_parked_, true) && detail::park(*this, step.event))
        return;
      std::exception_ptr failure = perform(step, has_failed);
      if (detail::generation() != born) return;  // The function has forked, and this is the child.
      lock.lock();
      end_step(std::move(failure));
      // Busy streams take turns, so that they need no thread each.
      if (!steps_->empty() && detail::pool_has_backlog()) return detail::submit_from_pool(*this);
    }
    self.swap(scheduled_);
  }

 private:
  static std::exception_ptr perform(Step& step, bool has_failed) noexcept {
    const Step taken = std::exchange(step, {});
    try {
      // A failed stream still waits, so that its events still stand for all that it depended on.
      if (taken.event) {
        taken.event->synchronize();
      } else if (!has_failed) {
        taken.function();
      }
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  void end_step(std::exception_ptr failure) noexcept {
    steps_->pop_front();
    has_parked_ = false;
    if (!failure_) failure_ = std::move(failure);
    if (!failure_) ++succeeded_;
    if (++ended_ >= first_awaited_) {
      first_awaited_ = UINT64_MAX;
      progressed_.notify_all();
    }
    while (!followers_.empty() && followers_.begin()->first <= ended_)
      detail::submit_from_pool(*followers_.extract(followers_.begin()).mapped());
  }

  std::unique_lock<detail::Mutex> locked() {
    std::unique_lock lock(mutex_);
    if (generation_ != detail::generation()) leave_parents_work();
    return lock;
  }

  /// The thread that had the work is gone, perhaps from the middle of a function.
  void leave_parents_work() {
    if (ended_ < pushed_) {
      if (!failure_) {
        failure_ = std::make_exception_ptr(
            Error(ErrorCode::kDevice, "the process forked while this stream had work"));
      }
      // What the functions own is the parent's to give back, so they are never destroyed here.
      [[maybe_unused]] const auto* leaked =
          std::exchange(steps_, std::make_unique<std::deque<Step>>()).release();
    }
    ended_ = pushed_;
    followers_.clear();
    scheduled_.reset();
    has_parked_ = false;
    thread_ = detail::fresh_thread_id();
    generation_ = detail::generation();
  }

  detail::Mutex mutex_;
  detail::Condition progressed_;
  std::unique_ptr<std::deque<Step>> steps_ = std::make_unique<std::deque<Step>>();
  std::uint64_t pushed_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t succeeded_ = 0;
  std::uint64_t first_awaited_ = UINT64_MAX;
  /// The tasks to submit, by the number of steps that must have ended.
  std::multimap<std::uint64_t, detail::Task*> followers_;
  std::exception_ptr failure_;
  /// Itself, while it is in the pool's hands or parked.
  std::shared_ptr<Queue> scheduled_;
  bool has_parked_ = false;  // For the first step. Only `run` uses it.
  detail::ThreadId thread_ = detail::fresh_thread_id();
  std::uint32_t generation_ = detail::generation();
};

class HostStream::Point : public ITimedEvent, public detail::INotifying {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit Point(std::shared_ptr<Queue> queue, std::shared_ptr<Time> time = nullptr)
      : queue_(std::move(queue)), count_(queue_->pushed()), time_(std::move(time)) {}

  bool query() override { return queue_->reached(count_, false); }
  void synchronize() override { queue_->reached(count_, true); }
  bool submit_when_passed(detail::Task& task) override {
    return queue_->submit_when_reached(count_, task);
  }
  void* extension(const boost::typeindex::type_index& type) override {
    return offer<detail::INotifying>(this, type);
  }

  double seconds_since(ITimedEvent& earlier) override {
    return std::chrono::duration<double>(*time_ - *static_cast<Point&>(earlier).time_).count();
  }

 private:
  std::shared_ptr<Queue> queue_;
  std::uint64_t count_;
  std::shared_ptr<Time> time_;
};

HostStream::HostStream() : queue_(std::make_shared<Queue>()) {}

HostStream::~HostStream() = default;

void HostStream::enqueue(std::function<void()> function) { queue_->push({std::move(function)}); }

std::shared_ptr<IEvent> HostStream::record() { return std::make_shared<Point>(queue_); }

std::shared_ptr<ITimedEvent> HostStream::record_timed() {
  const auto time = std::make_shared<Point::Time>();
  queue_->push({[time] { *time = std::chrono::steady_clock::now(); }});
  return std::make_shared<Point>(queue_, time);
}

bool HostStream::wait(const std::shared_ptr<IEvent>& event) {
  queue_->push({nullptr, event});
  return true;
}

void* HostStream::extension(const boost::typeindex::type_index& type) {
  return offer<IHostFunctions, ITiming>(this, type);
}

}  // namespace ferry
