#include "ferry/backends/opencl/detail/exit.h"

#include <dlfcn.h>
#include <unistd.h>
#include <unwind.h>

#include <bit>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <future>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "ferry/backends/opencl/detail/gates.h"

namespace ferry::opencl::detail {
namespace {

constexpr std::chrono::milliseconds kSlice{500};
constexpr int kMostSlices = 10;
// A process that uses less of the processor than this in a slice is not compiling.
constexpr std::clock_t kIdle = CLOCKS_PER_SEC / 200;

// The launches since the last `wait_at_exit`. Threads that race may lose a count, which does no
// harm.
std::atomic<std::uint64_t> launches{0};

bool has_ended(const Owned<_cl_event>& event) noexcept {
  int status = 0;
  return cl().clGetEventInfo(event.get(), kEventStatus, sizeof status, &status, nullptr) != 0 ||
         status <= kComplete;
}

/// Whether this thread is in a call to `exit`, rather than ending by itself.
bool is_exiting() noexcept {
  if (gettid() == getpid()) return true;
  bool found = false;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* result) {
        const auto exit = reinterpret_cast<std::uintptr_t>(dlsym(RTLD_NEXT, "exit"));
        *static_cast<bool*>(result) |= _Unwind_GetRegionStart(frame) == exit;
        return _URC_NO_REASON;
      },
      &found);
  return found;
}

}  // namespace

class ExitWatch::Watches {
 public:
  // Never destroyed: streams may outlive main.
  static Watches& all() {
    static Watches& instance = *new Watches;
    return instance;
  }

  void add(ExitWatch& watch) {
    const std::lock_guard lock(mutex_);
    live_.insert(&watch);
  }

  void remove(ExitWatch& watch) noexcept {
    const std::lock_guard lock(mutex_);
    live_.erase(&watch);
    std::erase_if(ends_, has_ended);
    mark_end(watch);
  }

  static void wait_at_exit() noexcept {
    if (is_forked_child() || launches.exchange(0) == 0) return;
    try {
      // Another thread calls the driver, so that not even a driver that is stuck can stop the exit.
      std::packaged_task<void()> task([] { all().wait_for_all(); });
      const std::future<void> done = task.get_future();
      std::thread(std::move(task)).detach();
      for (int slice = 0; slice < kMostSlices; ++slice) {
        const std::clock_t before = std::clock();
        if (done.wait_for(kSlice) == std::future_status::ready) return;
        if (std::clock() - before < kIdle) return;  // The work may be held up for ever.
      }
    } catch (...) {  // Ignored: the process exits without waiting.
    }
  }

  /// An `atexit` handler can be too late: LLVM registers destructors as it goes, and the latest run
  /// first. But `exit` destroys its own thread's `thread_local` objects before any of those.
  static bool hook_this_thread() noexcept {
    struct Hook {
      ~Hook() {
        if (launches != 0 && is_exiting()) wait_at_exit();
      }
    };
    thread_local const Hook hook;
    return true;
  }

 private:
  void mark_end(ExitWatch& watch) noexcept {
    _cl_event* event = nullptr;
    if (!watch.has_launched_.exchange(false) ||
        cl().clEnqueueMarkerWithWaitList(watch.queue_, 0, nullptr, &event) != 0)
      return;
    Owned<_cl_event> end(event, release_event);
    cl().clFlush(watch.queue_);
    try {
      ends_.push_back(std::move(end));
    } catch (const std::bad_alloc&) {  // Ignored: exit does not wait for this queue.
    }
  }

  void wait_for_all() {
    std::unique_lock lock(mutex_);
    for (ExitWatch* watch : live_) mark_end(*watch);
    const std::vector<Owned<_cl_event>> ends = std::exchange(ends_, {});
    lock.unlock();
    for (const Owned<_cl_event>& end : ends) {
      _cl_event* const event = end.get();
      cl().clWaitForEvents(1, &event);
    }
  }

  // The main thread is the one that usually exits, also if it never launches anything itself.
  static inline const bool kMainIsHooked = hook_this_thread();

  std::mutex mutex_;
  std::set<ExitWatch*> live_;
  std::vector<Owned<_cl_event>> ends_;
};

ExitWatch::ExitWatch(_cl_command_queue* queue) : queue_(queue) { Watches::all().add(*this); }

ExitWatch::~ExitWatch() {
  if (!is_forked_child()) Watches::all().remove(*this);
}

void ExitWatch::note_launch() noexcept {
  Watches::hook_this_thread();
  has_launched_.store(true, std::memory_order_relaxed);
  // A handler serves an exit from a thread that has no hook, and launches in static destructors. It
  // is added again whenever the count has doubled, to get ahead of what LLVM has registered since.
  const std::uint64_t count = launches.load(std::memory_order_relaxed) + 1;
  launches.store(count, std::memory_order_relaxed);
  if (std::has_single_bit(count)) std::atexit(Watches::wait_at_exit);
}

}  // namespace ferry::opencl::detail
