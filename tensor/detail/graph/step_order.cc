#include "ferry/tensor/detail/graph/step_order.h"

#include <deque>

namespace ferry::detail {
namespace {

/// Each step is appended to one of this many lanes. A lane runs its steps in order, like a stream.
constexpr std::size_t kLanes = 8;

/// A vector clock: the number of one step in each lane. Steps are numbered from 1 here, and 0 is
/// none.
using Marks = std::array<std::size_t, kLanes>;

void raise(Marks& marks, const Marks& to) {
  for (std::size_t lane = 0; lane < kLanes; ++lane) marks[lane] = std::max(marks[lane], to[lane]);
}

/// Who has used the bytes of one storage.
class History {
 public:
  void add_conflicts(const Footprint& bytes, bool writes, Marks& marks) const {
    index_.find(bytes, [&](FootprintIndex::Id id) {
      const Entry& entry = entries_[id];
      if (entry.bytes.overlaps(bytes)) raise(marks, writes ? entry.users : entry.writers);
      return false;
    });
  }

  void note(const Footprint& bytes, bool writes, std::size_t lane, std::size_t number) {
    std::size_t place = entries_.size();
    const bool is_known = index_.find(bytes, [&](FootprintIndex::Id id) {
      if (entries_[id].bytes == bytes) place = id;
      return place == id;
    });
    if (!is_known) index_.insert(entries_.emplace_back(Entry{bytes}).bytes, place);
    entries_[place].users[lane] = number;
    if (writes) entries_[place].writers[lane] = number;
  }

 private:
  struct Entry {
    Footprint bytes;
    Marks users = {};
    Marks writers = {};
  };

  std::deque<Entry> entries_;
  FootprintIndex index_;
};

class Orderer {
 public:
  std::vector<std::size_t> add(const Step& step) {
    // A step that names no tensor could touch anything.
    const bool is_barrier = step.operands.empty();
    Marks needed = is_barrier ? last_ : barriers_;
    if (step.uses_other_memory) raise(needed, users_of_other_memory_);
    for (const StepOperand& operand : step.operands)
      histories_[operand.storage].add_conflicts(operand.bytes, operand.writes(), needed);

    const std::size_t lane = choose_lane(needed);
    needed[lane] = last_[lane];
    std::vector<std::size_t> after;
    Marks passed{};
    Marks latest_first = needed;
    std::ranges::sort(latest_first, std::greater());
    for (const std::size_t other : latest_first) {
      if (other == 0 || passed[lanes_[other - 1]] >= other) continue;
      after.push_back(other - 1);
      raise(passed, passed_[other - 1]);
    }

    const std::size_t number = lanes_.size() + 1;
    passed[lane] = last_[lane] = number;
    lanes_.push_back(lane);
    passed_.push_back(passed);
    if (is_barrier) barriers_[lane] = number;
    if (step.uses_other_memory) users_of_other_memory_[lane] = number;
    for (const StepOperand& operand : step.operands)
      histories_[operand.storage].note(operand.bytes, operand.writes(), lane, number);
    return after;
  }

 private:
  /// Prefers a lane whose last step this step must follow anyway. Otherwise takes the lane that has
  /// been idle for longest.
  std::size_t choose_lane(const Marks& needed) const {
    Marks passed{};
    for (const std::size_t other : needed) {
      if (other != 0) raise(passed, passed_[other - 1]);
    }
    std::size_t best = std::ranges::min_element(last_) - last_.begin();
    std::size_t latest = 0;
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      if (passed[lane] == last_[lane] && last_[lane] > latest) latest = last_[best = lane];
    }
    return best;
  }

  std::map<const Storage*, History> histories_;
  Marks last_{};
  Marks barriers_{};
  Marks users_of_other_memory_{};
  // For each step: its lane, and the latest step of each lane that must have ended when it ends.
  std::vector<std::size_t> lanes_;
  std::vector<Marks> passed_;
};

}  // namespace

std::vector<std::vector<std::size_t>> order_steps(std::span<const Step> steps) {
  Orderer orderer;
  std::vector<std::vector<std::size_t>> all;
  all.reserve(steps.size());
  for (const Step& step : steps) all.push_back(orderer.add(step));
  return all;
}

}  // namespace ferry::detail
