#include "ferry/framework/detail/thread_pool.h"

#include <sched.h>
#include <unistd.h>

#include <boost/intrusive/list.hpp>
#include <ctime>
#include <mutex>
#include <system_error>
#include <thread>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_id.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

constexpr int kThreadsBeyondCores = 16;
constexpr std::chrono::seconds kIdleLife{2};
constexpr std::chrono::milliseconds kTick{1};
// While every core is busy, another thread helps only if tasks are spinning for each other.
constexpr int kBusyTicksWorthAThread = 200;

/// The cores of the main thread and of this one. The pool serves all threads, so it must not keep
/// to the core of one that has pinned itself.
cpu_set_t allowed_cores() noexcept {
  cpu_set_t all{};
  for (const pid_t thread : {getpid(), pid_t{0}}) {
    cpu_set_t own{};
    if (sched_getaffinity(thread, sizeof own, &own) == 0) CPU_OR(&all, &all, &own);
  }
  return all;
}

template <class Function>
void start_thread(Function function) {
  try {
    std::thread([function = std::move(function)] {
      const cpu_set_t allowed = allowed_cores();
      sched_setaffinity(0, sizeof allowed, &allowed);
      function();
    }).detach();
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kDevice, std::string("cannot start a thread: ") + error.what());
  }
}

class ThreadPool {
 public:
  enum class IfBusy { kRefuse, kQueue, kQueueWhateverFails };

  bool submit(Task& task, IfBusy if_busy) {
    std::unique_lock lock(mutex_);
    if (!idle_.empty()) {
      // The latest has the warmest cache, and the others then get to end.
      Idler& idler = idle_.back();
      idle_.pop_back();
      idler.task = &task;
      const auto* const word = &idler.has_task;
      idler.has_task.store(1, std::memory_order_release);
      lock.unlock();
      wake(word);
      return true;
    }
    try {
      if (threads_ < cores() + kThreadsBeyondCores) {
        add_thread(task);
        return true;
      }
      if (if_busy == IfBusy::kRefuse) return false;
      if (!is_watched_) start_thread([this] { watch(); });
      is_watched_ = true;
    } catch (...) {
      if (if_busy != IfBusy::kQueueWhateverFails) throw;
    }
    queue_.push_back(task);
    has_backlog_.store(true, std::memory_order_relaxed);
    return true;
  }

  bool has_backlog() const noexcept { return has_backlog_.load(std::memory_order_relaxed); }

 private:
  struct Idler : boost::intrusive::list_base_hook<> {
    Task* task = nullptr;
    std::atomic<std::uint32_t> has_task{0};
  };

  void add_thread(Task& first) {
    start_thread([this, &first] {
      const std::uint32_t born = generation();
      for (Task* task = &first; task; task = born == generation() ? next_task() : nullptr) {
        current_thread_id = 0;
        task->run();
      }
    });
    ++threads_;
  }

  void pop() noexcept {
    queue_.pop_front();
    ++started_;
    has_backlog_.store(!queue_.empty(), std::memory_order_relaxed);
  }

  /// Null if the thread is to end.
  Task* next_task() noexcept {
    std::unique_lock lock(mutex_);
    if (!queue_.empty()) {
      Task& task = queue_.front();
      pop();
      return &task;
    }
    Idler self;
    idle_.push_back(self);
    lock.unlock();
    for (const auto end = Clock::now() + kIdleLife; Clock::now() < end;) {
      sleep_on(self.has_task, 0, end);
      if (self.has_task.load(std::memory_order_acquire) != 0) return self.task;
    }
    lock.lock();
    if (self.task) return self.task;
    idle_.erase(idle_.iterator_to(self));
    --threads_;
    return nullptr;
  }

  /// Adds a thread whenever a tick goes by in which no queued task has started.
  void watch() noexcept {
    std::unique_lock lock(mutex_);
    for (int busy_ticks = 0; !queue_.empty();) {
      const std::uint64_t seen = started_;
      lock.unlock();
      const bool is_busy = cores_used_in_a_tick() > 0.75 * cores();
      lock.lock();
      if (started_ != seen) busy_ticks = 0;
      if (started_ != seen || (is_busy && ++busy_ticks < kBusyTicksWorthAThread)) continue;
      busy_ticks = 0;
      Task& task = queue_.front();
      pop();
      try {
        add_thread(task);
      } catch (...) {  // Ignored: it is tried again after the next tick.
        queue_.push_front(task);
        has_backlog_.store(true, std::memory_order_relaxed);
      }
    }
    is_watched_ = false;
  }

  static double cores_used_in_a_tick() noexcept {
    const Clock::time_point start = Clock::now();
    const std::clock_t used = std::clock();
    std::this_thread::sleep_for(kTick);
    return static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC /
           std::chrono::duration<double>(Clock::now() - start).count();
  }

  Mutex mutex_;
  boost::intrusive::list<Task> queue_;
  boost::intrusive::list<Idler> idle_;
  int threads_ = 0;
  std::uint64_t started_ = 0;
  bool is_watched_ = false;
  std::atomic<bool> has_backlog_{false};
};

class FunctionTask final : public Task {
 public:
  static bool submit(std::function<void()> function, ThreadPool::IfBusy if_busy) {
    std::unique_ptr<FunctionTask> task(new FunctionTask(std::move(function)));
    return of_this_process<ThreadPool>().submit(*task, if_busy) && task.release();
  }

  void run() noexcept override {
    function_();
    delete this;
  }

 private:
  explicit FunctionTask(std::function<void()> function) : function_(std::move(function)) {}

  std::function<void()> function_;
};

}  // namespace

void submit(Task& task) { of_this_process<ThreadPool>().submit(task, ThreadPool::IfBusy::kQueue); }

void submit_from_pool(Task& task) noexcept {
  of_this_process<ThreadPool>().submit(task, ThreadPool::IfBusy::kQueueWhateverFails);
}

void run_in_pool(std::function<void()> function) {
  FunctionTask::submit(std::move(function), ThreadPool::IfBusy::kQueue);
}

bool try_run_in_pool(std::function<void()> function) noexcept {
  try {
    return FunctionTask::submit(std::move(function), ThreadPool::IfBusy::kRefuse);
  } catch (...) {
    return false;
  }
}

bool pool_has_backlog() noexcept { return of_this_process<ThreadPool>().has_backlog(); }

int cores() noexcept {
  return once([] {
    const cpu_set_t allowed = allowed_cores();
    return CPU_COUNT(&allowed) != 0
               ? CPU_COUNT(&allowed)
               : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  });
}

}  // namespace ferry::detail
