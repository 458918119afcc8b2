#include "ferry/framework/host_stream.h"

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>

#include "ferry/framework/detail/thread.h"

namespace ferry {

class HostStream::Queue : public std::enable_shared_from_this<Queue> {
 public:
  struct Task {
    std::function<void()> function;
    // A failed stream still waits, so that its events still stand for all that it depended on.
    bool is_wait = false;
  };

  void push(Task task) {
    const std::lock_guard lock(mutex_);
    if (!running_) start();
    tasks_.emplace_back();  // If this throws, the function is destroyed after the lock is released.
    tasks_.back() = std::move(task);
    ++pushed_;
    has_work_.notify_one();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    has_work_.notify_one();
  }

  std::uint64_t pushed() {
    const std::lock_guard lock(mutex_);
    return pushed_;
  }

  /// Whether the first `count` tasks have ended. Throws if one of them did.
  bool reached(std::uint64_t count, bool block) {
    std::unique_lock lock(mutex_);
    if (block) progressed_.wait(lock, [&] { return ended_ >= count; });
    if (ended_ < count) return false;
    if (failure_ && succeeded_ < count) std::rethrow_exception(failure_);
    return true;
  }

 private:
  static constexpr std::chrono::seconds kIdleLife{2};

  void start() {
    detail::start_thread([self = shared_from_this()] { self->run(); });
    running_ = true;
  }

  void run() {
    std::unique_lock lock(mutex_);
    for (;;) {
      has_work_.wait_for(lock, kIdleLife, [&] { return closed_ || !tasks_.empty(); });
      if (tasks_.empty()) break;
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      const bool skip = failure_ && !task.is_wait;
      lock.unlock();
      std::exception_ptr failure;
      try {
        if (!skip) task.function();
      } catch (...) {
        failure = std::current_exception();
      }
      task.function = nullptr;
      lock.lock();
      if (!failure_) failure_ = std::move(failure);
      if (!failure_) ++succeeded_;
      ++ended_;
      progressed_.notify_all();
    }
    running_ = false;
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable progressed_;
  std::deque<Task> tasks_;
  std::uint64_t pushed_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t succeeded_ = 0;
  std::exception_ptr failure_;
  bool running_ = false;
  bool closed_ = false;
};

class HostStream::Point : public ITimedEvent {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit Point(std::shared_ptr<Queue> queue, std::shared_ptr<Time> time = nullptr)
      : queue_(std::move(queue)), count_(queue_->pushed()), time_(std::move(time)) {}

  bool query() override { return queue_->reached(count_, false); }
  void synchronize() override { queue_->reached(count_, true); }

  double seconds_since(ITimedEvent& earlier) override {
    return std::chrono::duration<double>(*time_ - *static_cast<Point&>(earlier).time_).count();
  }

 private:
  std::shared_ptr<Queue> queue_;
  std::uint64_t count_;
  std::shared_ptr<Time> time_;
};

HostStream::HostStream() : queue_(std::make_shared<Queue>()) {}

HostStream::~HostStream() { queue_->close(); }

void HostStream::enqueue(std::function<void()> function) { queue_->push({std::move(function)}); }

std::shared_ptr<IEvent> HostStream::record() { return std::make_shared<Point>(queue_); }

std::shared_ptr<ITimedEvent> HostStream::record_timed() {
  const auto time = std::make_shared<Point::Time>();
  queue_->push({[time] { *time = std::chrono::steady_clock::now(); }});
  return std::make_shared<Point>(queue_, time);
}

bool HostStream::wait(const std::shared_ptr<IEvent>& event) {
  queue_->push({[event] { event->synchronize(); }, true});
  return true;
}

void* HostStream::extension(const boost::typeindex::type_index& type) {
  return offer<IHostFunctions, ITiming>(this, type);
}

}  // namespace ferry
