// One rank's bookkeeping for one distributed tensor. It calls neither MPI nor a device.
#pragma once

#include <memory>
#include <unordered_map>

#include "ferry/mpi/detail/history.h"
#include "ferry/mpi/detail/patches.h"

namespace ferry::mpi::detail {

/// A loop passes through the same few states again and again. So the plan for each state and access
/// is remembered, and a step that has been seen costs one lookup.
class Planner {
 public:
  Planner(int rank, const Shape& shape, std::size_t element_size);

  /// Plans an access, and updates the state as if it had been carried out. Throws, on every rank
  /// alike and changing nothing, if writes overlap or a read needs what nobody wrote.
  std::shared_ptr<const Plan> plan(const SharedDistribution& layout, Mode mode);
  /// Leaves each element only on the rank that last wrote it.
  Plan forget_copies();

 private:
  struct State {
    History history;
    Patches patches;
    /// Empty if the state is too large to be worth remembering.
    std::optional<std::uint64_t> hash;
  };
  struct Transition {
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<State> next;
  };

  State& state_to_change();
  /// Recomputes `state.hash` after a change.
  static void seal(State& state);
  Plan advance(State& state, const SharedDistribution& layout, Mode mode) const;
  void plan_messages(const Past& past, Patches& patches, const Distribution& read,
                     std::optional<std::size_t> target, Plan& plan) const;

  int rank_;
  std::int64_t chunk_;  // In elements.
  /// Changed in place only while nothing else refers to it.
  std::shared_ptr<State> state_;
  std::unordered_map<std::uint64_t, Transition> known_;
};

}  // namespace ferry::mpi::detail
