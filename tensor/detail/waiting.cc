#include "ferry/tensor/detail/waiting.h"

#include <condition_variable>
#include <map>
#include <set>
#include <vector>

namespace ferry::detail {
namespace {

struct Wish {
  Storage* storage;
  const Claim* claim;
};

// Only threads that must wait come here, so one lock for the process costs the others nothing.
// It is taken before any storage's.
struct Room {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::uint64_t, Wish> waiting;
};

Room& room() {
  static Room& instance = *new Room;
  return instance;
}

std::vector<Claim> obstacles(Wish wish) {
  std::vector<Claim> found;
  const std::lock_guard held(wish.storage->lock);
  wish.storage->visit_conflicts(
      *wish.claim, [&](Storage::ClaimId, const Claim& claim) { found.push_back(claim); });
  return found;
}

/// A waiting thread's claims cannot change, so a cycle among waiters is certain.
bool waits_for(std::uint64_t thread, std::uint64_t goal, std::set<std::uint64_t>& seen) {
  const auto wish = room().waiting.find(thread);
  if (wish == room().waiting.end() || !seen.insert(thread).second) return false;
  return std::ranges::any_of(obstacles(wish->second), [&](const Claim& obstacle) {
    return obstacle.thread == goal || waits_for(obstacle.thread, goal, seen);
  });
}

void refuse_deadlock(const Storage& storage, const std::vector<Claim>& in_the_way) {
  std::set<std::uint64_t> seen;
  for (const Claim& obstacle : in_the_way) {
    if (obstacle.thread == kExported) {
      throw Error(ErrorCode::kAccessConflict,
                  "an export of " + storage.describe(obstacle.range) + " is still alive");
    }
    const bool own = obstacle.thread == this_thread();
    if (!own && !waits_for(obstacle.thread, this_thread(), seen)) continue;
    throw Error(ErrorCode::kAccessConflict,
                std::string(own ? "this thread" : "a thread that is waiting for this one") +
                    " has an open guard that " + (obstacle.writes() ? "writes " : "reads ") +
                    storage.describe(obstacle.range));
  }
}

class Seat {
 public:
  explicit Seat(Wish wish) : storage_(*wish.storage) {
    room().waiting.emplace(this_thread(), wish);
    const std::lock_guard held(storage_.lock);
    ++storage_.waiters;
  }
  ~Seat() {
    room().waiting.erase(this_thread());
    const std::lock_guard held(storage_.lock);
    --storage_.waiters;
  }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

 private:
  Storage& storage_;
};

}  // namespace

void wait_until_clear(Storage& storage, const Claim& claim) {
  const Wish wish{&storage, &claim};
  std::unique_lock held(room().mutex);
  const Seat seat(wish);
  for (auto in_the_way = obstacles(wish); !in_the_way.empty(); in_the_way = obstacles(wish)) {
    refuse_deadlock(storage, in_the_way);
    room().changed.wait(held);
  }
}

void wake_waiters() noexcept {
  const std::lock_guard held(room().mutex);
  room().changed.notify_all();
}

}  // namespace ferry::detail
