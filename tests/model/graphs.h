// A thread's graphs: captured once, and launched among all its other operations.
#pragma once

#include <optional>
#include <vector>

#include "tests/model/operations.h"

namespace ferry::model {

/// A formula as `Operations::write` takes it, or else a copy.
struct CapturedCall {
  std::optional<View> in;
  View out;
  std::optional<Formula> formula;
  /// The input is first copied to a temporary of the graph's.
  bool detours = false;
};

class Graphs {
 public:
  Graphs(Operations& operations, Referee& referee, bool alone, Trace trace)
      : operations_(operations), referee_(referee), alone_(alone), trace_(trace) {}

  /// Keeps the last few.
  void capture(const Place& place, std::vector<CapturedCall> calls);
  /// Launches one of those of the place's device, if there is one.
  void launch(const Place& place, Dice& dice);
  /// Call before that tensor's model goes.
  void forget_those_of(int tensor);

 private:
  struct Kept {
    Graph graph;
    std::size_t device;
    std::vector<CapturedCall> calls;
  };

  static void apply(const CapturedCall& call, std::size_t device);
  static bool may_read_a_gap(const std::vector<CapturedCall>& calls);

  Operations& operations_;
  Referee& referee_;
  const bool alone_;
  const Trace trace_;
  std::vector<Kept> kept_;
};

}  // namespace ferry::model
