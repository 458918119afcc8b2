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
constexpr int kCoroutinesBeyondCores = 8;
constexpr std::chrono::seconds kIdleLife{2};
constexpr std::chrono::milliseconds kTick{1};
// When a queue stands still although all cores are busy, another thread helps only if the running
// tasks are spinning on queued ones. So wait this many ticks before adding one.
constexpr int kBusyTicksWorthAThread = 200;
// While streams make progress, the running coroutines are probably just waiting for them. So wait
// this many ticks before starting another coroutine.
constexpr int kTicksWorthACoroutine = 20;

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
    const bool may_start = !task.is_coroutine || has_room_for_a_coroutine();
    if (may_start && !idle_.empty()) {
      const auto* const word = give_to_idler(task);
      lock.unlock();
      wake(word);
      return true;
    }
    try {
      if (may_start && threads_ < cores() + kThreadsBeyondCores) {
        add_thread(task);
        return true;
      }
      if (if_busy == IfBusy::kRefuse) return false;
      if (!is_watched_) start_thread([this] { watch(); });
      is_watched_ = true;
    } catch (...) {
      if (if_busy != IfBusy::kQueueWhateverFails) throw;
    }
    (task.is_coroutine ? coroutines_ : others_).tasks.push_back(task);
    note_backlog();
    return true;
  }

  bool has_backlog() const noexcept { return has_backlog_.load(std::memory_order_relaxed); }

 private:
  struct Idler : boost::intrusive::list_base_hook<> {
    Task* task = nullptr;
    std::atomic<std::uint32_t> has_task{0};
  };
  struct Queue {
    boost::intrusive::list<Task> tasks;
    std::uint64_t started = 0;
  };

  bool has_room_for_a_coroutine() const noexcept {
    return running_coroutines_ < cores() + kCoroutinesBeyondCores;
  }

  void note_backlog() noexcept {
    has_backlog_.store(
        !others_.tasks.empty() || (!coroutines_.tasks.empty() && has_room_for_a_coroutine()),
        std::memory_order_relaxed);
  }

  void count_start(bool is_coroutine) noexcept {
    running_coroutines_ += is_coroutine;
    ++(is_coroutine ? coroutines_ : others_).started;
  }

  /// Returns the word to wake.
  const std::atomic<std::uint32_t>* give_to_idler(Task& task) noexcept {
    count_start(task.is_coroutine);
    // The thread that became idle last has the warmest cache, and choosing it lets the others time
    // out.
    Idler& idler = idle_.back();
    idle_.pop_back();
    idler.task = &task;
    const auto* const word = &idler.has_task;
    idler.has_task.store(1, std::memory_order_release);
    return word;
  }

  void add_thread(Task& first) {
    const bool is_coroutine = first.is_coroutine;  // The task may be gone once it has a thread.
    start_thread([this, &first] {
      const std::uint32_t born = generation();
      for (Task* task = &first; task;) {
        const bool was_coroutine = task->is_coroutine;
        current_thread_id = 0;
        task->run();
        task = born == generation() ? next_task(was_coroutine) : nullptr;
      }
    });
    ++threads_;
    count_start(is_coroutine);
  }

  /// Null if the thread is to end.
  Task* next_task(bool was_coroutine) noexcept {
    std::unique_lock lock(mutex_);
    running_coroutines_ -= was_coroutine;
    const bool takes_coroutine =
        !coroutines_.tasks.empty() && (was_coroutine || has_room_for_a_coroutine());
    if (auto& tasks = (takes_coroutine ? coroutines_ : others_).tasks; !tasks.empty()) {
      Task& task = tasks.front();
      tasks.pop_front();
      count_start(task.is_coroutine);
      note_backlog();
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

  /// Starts a queued task whenever its queue has stood still for long enough.
  void watch() noexcept {
    std::unique_lock lock(mutex_);
    int other_ticks = 0;
    int coroutine_ticks = 0;
    while (!others_.tasks.empty() || !coroutines_.tasks.empty()) {
      const std::uint64_t others_seen = others_.started;
      const std::uint64_t coroutines_seen = coroutines_.started;
      lock.unlock();
      const bool is_busy = cores_used_in_a_tick() > 0.75 * cores();
      lock.lock();
      const bool others_moved = others_.started != others_seen;
      other_ticks = others_moved || others_.tasks.empty() ? 0 : other_ticks + 1;
      coroutine_ticks = coroutines_.started != coroutines_seen || coroutines_.tasks.empty()
                            ? 0
                            : coroutine_ticks + 1;
      if (other_ticks >= (is_busy ? kBusyTicksWorthAThread : 1)) {
        start_first(others_);
        other_ticks = 0;
      } else if (coroutine_ticks >= (is_busy        ? kBusyTicksWorthAThread
                                     : others_moved ? kTicksWorthACoroutine
                                                    : 1)) {
        start_first(coroutines_);
        coroutine_ticks = 0;
      }
    }
    is_watched_ = false;
  }

  void start_first(Queue& queue) noexcept {
    Task& task = queue.tasks.front();
    queue.tasks.pop_front();
    try {
      idle_.empty() ? add_thread(task) : wake(give_to_idler(task));
    } catch (...) {  // It is tried again after the next tick.
      queue.tasks.push_front(task);
    }
    note_backlog();
  }

  static double cores_used_in_a_tick() noexcept {
    const Clock::time_point start = Clock::now();
    const std::clock_t used = std::clock();
    std::this_thread::sleep_for(kTick);
    return static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC /
           std::chrono::duration<double>(Clock::now() - start).count();
  }

  Mutex mutex_;
  Queue coroutines_;
  Queue others_;
  boost::intrusive::list<Idler> idle_;
  int threads_ = 0;
  int running_coroutines_ = 0;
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
