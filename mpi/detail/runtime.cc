#include "ferry/mpi/detail/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <set>
#include <thread>

#include "ferry/mpi/detail/check.h"

namespace ferry::mpi::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kBetweenRounds{50};
constexpr std::chrono::microseconds kBetweenLastLooks{200};
/// How long a process that exits with an error waits for the other ranks to leave too.
constexpr std::chrono::seconds kLastWait{2};

Clock::time_point deadline_for(int exit_status) {
  return exit_status == 0 ? Clock::time_point::max() : Clock::now() + kLastWait;
}

class Runtime {
 public:
  /// It is never destroyed, because MPI may be finalised after the statics are.
  static Runtime& get() {
    static Runtime& instance = *new Runtime;  // NOLINT(*-exception-at-new): once
    return instance;
  }

  void start() {
    const std::lock_guard lock(mutex_);
    int is_finalised = 0, is_initialised = 0, level = 0, key = 0;
    MPI_Finalized(&is_finalised);
    if (is_finalised != 0) throw Error(ErrorCode::kInvalidArgument, "MPI has been finalised");
    if (has_started_) return;
    MPI_Initialized(&is_initialised);
    if (is_initialised == 0) {
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level), "MPI_Init_thread");
      on_exit([](int status, void*) { get().finalise(status); }, nullptr);
    }
    MPI_Query_thread(&level);
    level_ = level;
    require_thread_level();
    // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, while all of MPI still works. So
    // an attribute's delete function serves as a hook, even when the user finalises MPI.
    const auto hook = [](MPI_Comm, int, void*, void*) {
      get().wind_up(Clock::time_point::max());
      return MPI_SUCCESS;
    };
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, hook, &key, nullptr),
          "MPI_Comm_create_keyval");
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
    MPI_Comm_free_keyval(&key);
    pthread_atfork(nullptr, nullptr, [] { get().is_forked_child_ = true; });
    has_started_ = true;
  }

  int level() const noexcept { return level_; }
  bool has_ended() const noexcept { return has_ended_; }
  bool is_forked_child() const noexcept { return is_forked_child_; }

  // Exit handlers run in reverse order, so one that is added now runs before the driver's.
  void finish_before_exit(const std::string& backend) {
    const std::lock_guard lock(mutex_);
    if (backends_.insert(backend).second)
      on_exit([](int status, void*) { get().wait_until_idle(deadline_for(status)); }, nullptr);
  }

  void enlist(std::shared_ptr<Watch> watch) {
    const std::lock_guard lock(mutex_);
    watches_.push_back(std::move(watch));
    if (level_ != MPI_THREAD_MULTIPLE || attendant_.joinable()) return;
    attendant_ = std::thread([this] {
      std::unique_lock lock(mutex_);
      while (!stop_.wait_for(lock, kBetweenRounds, [&] { return is_ending_; })) attend_locked();
    });
  }

  /// Returns whether any communicator is still open.
  bool attend() noexcept {
    const std::lock_guard lock(mutex_);
    attend_locked();
    return !watches_.empty();
  }

 private:
  void attend_locked() noexcept {
    for (auto next = watches_.begin(); next != watches_.end();) {
      const auto watch = next++;
      if ((*watch)->attend()) continue;
      if ((*watch)->has_leftovers()) {
        abandoned_.splice(abandoned_.end(), watches_, watch);
      } else {
        watches_.erase(watch);
      }
    }
  }

  void wait_until_idle(Clock::time_point deadline) noexcept {
    const auto is_idle = [&] {
      const std::lock_guard lock(mutex_);
      return std::ranges::all_of(watches_, &Watch::is_idle);
    };
    while (!is_forked_child_ && !is_idle() && Clock::now() < deadline)
      std::this_thread::sleep_for(kBetweenLastLooks);
  }

  /// Leaves every communicator, and returns whether the other ranks have too.
  bool wind_up(Clock::time_point deadline) noexcept {
    {
      const std::lock_guard lock(mutex_);
      is_ending_ = true;
      for (const std::shared_ptr<Watch>& watch : watches_) watch->leave(Watch::Leaving::kQuietly);
    }
    stop_.notify_all();
    if (attendant_.joinable()) attendant_.join();
    for (; attend(); std::this_thread::sleep_for(kBetweenLastLooks)) {
      if (Clock::now() > deadline) return false;
    }
    return has_ended_ = true;
  }

  void finalise(int status) noexcept {
    int is_finalised = 0;
    if (is_forked_child_ || (MPI_Finalized(&is_finalised), is_finalised != 0)) return;
    // MPI_Finalize waits for all ranks. If this one exits with an error, the others may be stuck in
    // the user's own MPI calls. So after `kLastWait` it skips MPI_Finalize, and the launcher then
    // ends the job.
    if (wind_up(deadline_for(status))) MPI_Finalize();
  }

  std::mutex mutex_;
  std::condition_variable stop_;
  std::thread attendant_;
  std::list<std::shared_ptr<Watch>> watches_;
  std::list<std::shared_ptr<Watch>> abandoned_;
  std::set<std::string> backends_;
  bool has_started_ = false;
  // A child shares its parent's connections, and must leave them alone.
  std::atomic<bool> is_forked_child_{false};
  bool is_ending_ = false;
  std::atomic<int> level_{MPI_THREAD_SINGLE};
  std::atomic<bool> has_ended_{false};
};

}  // namespace

void start_mpi() {
  if (!is_forked_child()) Runtime::get().start();
  require_thread_level();
}

bool may_use_threads() noexcept { return Runtime::get().level() == MPI_THREAD_MULTIPLE; }

bool may_call_mpi_here() noexcept {
  if (Runtime::get().has_ended() || is_forked_child()) return false;
  int is_main = 0;
  return Runtime::get().level() >= MPI_THREAD_SERIALIZED ||
         (MPI_Is_thread_main(&is_main), is_main != 0);
}

bool is_forked_child() noexcept { return Runtime::get().is_forked_child(); }

void require_thread_level() {
  if (may_call_mpi_here()) return;
  if (is_forked_child()) throw Error(ErrorCode::kUnsupported, "a forked child cannot use MPI");
  if (Runtime::get().has_ended())
    throw Error(ErrorCode::kInvalidArgument, "MPI has been finalised");
  throw Error(ErrorCode::kUnsupported,
              "a call from a thread other than the one that initialised MPI needs "
              "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE from MPI_Init_thread");
}

void enlist(std::shared_ptr<Watch> watch) { Runtime::get().enlist(std::move(watch)); }

void finish_before_exit(const std::string& backend) { Runtime::get().finish_before_exit(backend); }

void attend_to_all() noexcept {
  if (may_call_mpi_here()) Runtime::get().attend();
}

}  // namespace ferry::mpi::detail
