#include "ferry/backends/native/threads.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <exception>
#include <thread>
#include <vector>

#include "ferry/backends/native/cache_line.h"
#include "ferry/framework/detail/environment.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_pool.h"

namespace ferry::native {
namespace {

using detail::Clock;

// Waking a thread takes longer than many loops do, and the next loop often follows at once.
constexpr std::chrono::microseconds kSpin{300};
/// About a microsecond of looking at one word.
constexpr int kLooks = 2000;
constexpr long kMostThreads = 4096;

std::atomic<int> processes_on_these_cores{1};

/// Returns whether `condition` came true. Yielding leaves the core to any thread with real work.
template <class Condition>
bool spin_until(Condition condition) {
  for (const auto end = Clock::now() + kSpin; Clock::now() < end; std::this_thread::yield()) {
    for (int looks = 0; looks < kLooks; ++looks) {
      if (condition()) return true;
    }
  }
  return false;
}

/// One call of `for_each_part`. Each thread has a run of parts, and takes from the others' when its
/// own has ended. A series of loops over the same data thus finds it in the same cores' caches.
class Loop {
 public:
  Loop(std::int64_t parts, const std::function<void(std::int64_t)>& work)
      : runs_(std::clamp<std::int64_t>(parts, 1, thread_count())), work_(work) {
    const std::int64_t each = std::max<std::int64_t>(parts, 0) / threads(),
                       longer = parts % threads();
    for (std::int64_t i = 0, first = 0; i < threads(); first = runs_[i++].end) {
      runs_[i].next.store(first, std::memory_order_relaxed);
      runs_[i].end = first + each + (i < longer);
    }
  }

  int threads() const noexcept { return static_cast<int>(runs_.size()); }

  bool has_parts_left() const noexcept { return std::ranges::any_of(runs_, &Run::has_parts_left); }

  /// The caller of `for_each_part` is thread 0.
  void run_parts(int thread) noexcept {
    for (int i = 0; i < threads(); ++i) {
      Run& run = runs_[(thread + i) % threads()];
      for (std::int64_t part = 0; run.has_parts_left() && (part = run.next++) < run.end;) {
        try {
          work_(part);
        } catch (...) {
          if (!has_failed_.exchange(true)) failure_ = std::current_exception();
        }
      }
    }
  }

  /// Once every thread has left.
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(kCacheLine) Run {
    bool has_parts_left() const noexcept { return next.load(std::memory_order_relaxed) < end; }

    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  std::vector<Run> runs_;
  const std::function<void(std::int64_t)>& work_;
  std::atomic<bool> has_failed_{false};
  std::exception_ptr failure_;
};

/// The open loops of the process, and the threads of the pool that help with them.
///
/// Cores take turns at memory that they all write, which would cost a short loop more than its
/// work. So a helper writes only to its own seat: it names a loop there, and then checks that the
/// loop is still open. The loop's owner closes it, and then waits until no seat names it.
class Team {
 public:
  void run(Loop& loop) {
    const int place = reserve();
    if (place == kMostLoops) return loop.run_parts(0);
    const std::uint64_t bit = std::uint64_t{1} << place;
    const int wanted = helpers_wanted_ += loop.threads() - 1;
    loops_[place] = &loop;
    open_ |= bit;
    ++loops_opened_;
    recruit(loop, wanted);
    loop.run_parts(0);
    open_ &= ~bit;
    for (Seat& seat : seats_) seat.wait_until_not_in(place);
    // Not sooner, or another loop would count on helpers that are still busy here.
    helpers_wanted_ -= loop.threads() - 1;
    reserved_ &= ~bit;
  }

 private:
  /// Further loops at the same time get no help.
  static constexpr int kMostLoops = 64;

  class alignas(kCacheLine) Seat {
   public:
    bool take() noexcept { return !is_taken_.exchange(true); }
    void give_up() noexcept { is_taken_ = false; }

    void enter(int place) noexcept { state_ = state_for(place); }
    void leave() noexcept {
      if ((state_.exchange(0) & kOwnerSleeps) != 0) detail::wake(&state_);
    }

    void wait_until_not_in(int place) noexcept {
      const std::uint32_t inside = state_for(place);
      const auto has_left = [&] { return (state_ & ~kOwnerSleeps) != inside; };
      if (has_left() || spin_until(has_left)) return;
      while (!has_left()) {
        std::uint32_t expected = inside;
        state_.compare_exchange_strong(expected, inside | kOwnerSleeps);
        detail::sleep_on(state_, inside | kOwnerSleeps);
      }
    }

   private:
    static constexpr std::uint32_t kOwnerSleeps = 1;
    static std::uint32_t state_for(int place) noexcept { return 2 * (place + 1); }

    std::atomic<std::uint32_t> state_{0};
    std::atomic<bool> is_taken_{false};
  };

  /// A place in `loops_`, or `kMostLoops`.
  int reserve() noexcept {
    for (std::uint64_t taken = reserved_; taken != UINT64_MAX;) {
      if (reserved_.compare_exchange_weak(taken, taken | (taken + 1)))
        return std::countr_one(taken);
    }
    return kMostLoops;
  }

  void recruit(const Loop& loop, int wanted) noexcept {
    for (wanted -= helpers_; wanted > 0 && loop.has_parts_left() && count_helper(); --wanted) {
      try {
        detail::run_in_pool([this] { help(); });
      } catch (...) {  // Fewer threads do the same work.
        --helpers_;
        return;
      }
    }
  }

  /// Counts one more, unless there are enough.
  bool count_helper() noexcept {
    for (int count = helpers_; count < std::ssize(seats_);) {
      if (helpers_.compare_exchange_weak(count, count + 1)) return true;
    }
    return false;
  }

  void help() noexcept {
    std::uint64_t seen = 0;
    const auto has_news = [&] { return loops_opened_ != seen; };
    // A loop that opens just as this helper leaves may have counted on it.
    do {
      // There is a seat for each helper that has been counted.
      int seat = 0;
      while (!seats_[seat].take()) seat = (seat + 1) % static_cast<int>(seats_.size());
      while (has_news() || (!detail::pool_has_backlog() && spin_until(has_news))) {
        seen = loops_opened_;
        for (std::uint64_t left = open_; left != 0; left &= left - 1)
          join(seat, std::countr_zero(left));
      }
      seats_[seat].give_up();
      --helpers_;
    } while (has_news() && count_helper());
  }

  void join(int seat, int place) noexcept {
    const auto is_open = [&] { return (open_ >> place & 1) != 0; };
    // A helper for which the loop has no run lets the others start on theirs first.
    for (int looks = 0; seat >= helpers_wanted_ && looks < kLooks; ++looks) {
      if (!is_open()) return;
    }
    seats_[seat].enter(place);
    if (is_open()) loops_[place]->run_parts(seat + 1);
    seats_[seat].leave();
  }

  std::vector<Seat> seats_ = std::vector<Seat>(thread_count() - 1);
  std::atomic<int> helpers_{0};
  alignas(kCacheLine) std::atomic<std::uint64_t> reserved_{0};  // A bit for each place.
  // Idle helpers spin on the first of these, and one line of the cache brings them the rest.
  alignas(kCacheLine) std::atomic<std::uint64_t> loops_opened_{0};
  std::atomic<std::uint64_t> open_{0};
  std::atomic<int> helpers_wanted_{0};
  std::array<Loop*, kMostLoops> loops_{};
};

}  // namespace

int thread_count() noexcept {
  const int asked = detail::once([] {
    const long number = std::strtol(detail::environment("OMP_NUM_THREADS").c_str(), nullptr, 10);
    return static_cast<int>(std::clamp(number, 0L, kMostThreads));
  });
  if (asked != 0) return asked;
  const int sharers = processes_on_these_cores.load(std::memory_order_relaxed);
  return std::max(detail::cores() / sharers, 1);
}

void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work) {
  Loop loop(parts, work);
  loop.threads() > 1 ? detail::of_this_process<Team>().run(loop) : loop.run_parts(0);
  loop.rethrow();
}

}  // namespace ferry::native

void ferry::detail::share_cores(int processes) noexcept {
  std::atomic<int>& most = native::processes_on_these_cores;
  for (int seen = most; seen < processes && !most.compare_exchange_weak(seen, processes);) {
  }
}
