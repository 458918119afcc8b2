#include "ferry/tensor/detail/claims/waiting.h"

#include <map>
#include <set>

#include "ferry/framework/detail/locks.h"

namespace ferry::detail {
namespace {

struct Wish {
  Storage* storage;
  const Claim* claim;
};

/// One claim for each thread that is in the way.
std::map<std::uint64_t, Claim> obstacles(Wish wish, bool one_will_do = false) {
  std::map<std::uint64_t, Claim> found;
  Storage::Locked(*wish.storage)->claims.find_conflicts(*wish.claim, [&](const Claim& claim) {
    found.try_emplace(claim.by.thread, claim);
    return one_will_do;
  });
  return found;
}

/// Only threads that must wait come here, so one lock for the process costs the others nothing.
class WaitingRoom {
 public:
  static WaitingRoom& instance() {
    static WaitingRoom& room = *new WaitingRoom;
    return room;
  }

  void wait(Wish wish) {
    std::unique_lock held(mutex_);
    const Seat seat(*this, wish);
    // A cycle is found by the thread whose wait closes it, so one full search is enough. Later it
    // only has to notice an obstacle that has become an export, and will never end by itself.
    for (auto in_the_way = obstacles(wish); !in_the_way.empty();
         in_the_way = obstacles(wish, true)) {
      std::set<std::uint64_t> seen;
      for (const auto& [thread, claim] : in_the_way) refuse_deadlock(*wish.storage, claim, seen);
      changed_.wait(held);
    }
  }

  void wake() noexcept {
    const std::lock_guard held(mutex_);
    changed_.notify_all();
  }

 private:
  class Seat {
   public:
    Seat(WaitingRoom& room, Wish wish) : room_(room), storage_(*wish.storage) {
      room.waiting_.emplace(this_thread_id(), wish);
      ++Storage::Locked(storage_)->waiters;
    }
    ~Seat() {
      room_.waiting_.erase(this_thread_id());
      --Storage::Locked(storage_)->waiters;
    }
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

   private:
    WaitingRoom& room_;
    Storage& storage_;
  };

  /// A waiting thread's claims cannot change, so a cycle among waiters is certain.
  bool waits_for_this_thread(std::uint64_t thread, std::set<std::uint64_t>& seen) const {
    const auto wish = waiting_.find(thread);
    if (wish == waiting_.end() || !seen.insert(thread).second) return false;
    return std::ranges::any_of(obstacles(wish->second), [&](const auto& obstacle) {
      return obstacle.second.is_this_threads() || waits_for_this_thread(obstacle.first, seen);
    });
  }

  void refuse_deadlock(const Storage& storage, const Claim& obstacle,
                       std::set<std::uint64_t>& seen) const {
    if (obstacle.by.thread == Claimant::kExported) {
      throw Error(ErrorCode::kAccessConflict,
                  "an export of " + storage.describe(obstacle.bytes) + " is still alive");
    }
    const bool own = obstacle.is_this_threads();
    if (!own && !waits_for_this_thread(obstacle.by.thread, seen)) return;
    throw Error(ErrorCode::kAccessConflict,
                std::string(own ? "this thread" : "a thread that is waiting for this one") +
                    " has an open guard that " + (obstacle.writes() ? "writes " : "reads ") +
                    storage.describe(obstacle.bytes));
  }

  Ranked<Mutex, LockRank::kWaitingRoom> mutex_;
  Condition changed_;
  std::map<std::uint64_t, Wish> waiting_;
};

}  // namespace

void wait_until_clear(Storage& storage, const Claim& claim) {
  WaitingRoom::instance().wait({&storage, &claim});
}

void wake_waiters() noexcept { WaitingRoom::instance().wake(); }

}  // namespace ferry::detail
