// Judges what an access throws, moves and allocates.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tests/model/subject.h"
#include "tests/model/world.h"

namespace ferry::model {

/// What one call of Ferry is given.
struct Call {
  enum class Kind {
    kAcquire,
    kFetch,  // `prefetch` and `write_back`, which pass over elements that nobody wrote.
    kCopy    // `copy_from`, which need not leave its source on the device.
  };

  std::vector<const View*> reads = {};  // Also those that it updates.
  std::vector<const View*> overwrites = {};
  Kind kind = Kind::kAcquire;
};

/// One thread's. Other threads' transfers, evictions and budgets are unseen, so those are checked
/// only if the thread is `alone`.
class Referee {
 public:
  Referee(const World& world, std::span<Subject> subjects, bool alone, Trace trace);

  /// Runs `action`, which makes `call`, and notes where that leaves what it read. Returns false if
  /// it failed for a good reason.
  bool judge(const Place& place, const Call& call, const std::function<void()>& action);

  /// Call after anything else that may evict or transfer.
  void catch_up();

  /// Checks `is_current` as far as the model knows the answer.
  void check_current(const View& view, std::size_t device) const;

 private:
  bool is_excused(const Error& error, const Device& device, const Call& call) const;

  const World& world_;
  const std::span<Subject> subjects_;
  const bool alone_;
  const Trace trace_;
  std::vector<Stats> stats_;  // Each device's, at the last `catch_up`.
};

}  // namespace ferry::model
