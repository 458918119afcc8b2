// One thread of a program: turns each of its steps into an operation on its tensors.
#pragma once

#include <array>
#include <vector>

#include "tests/model/commons.h"
#include "tests/model/graphs.h"

namespace ferry::model {

class Actor {
 public:
  Actor(const World& world, Commons& commons, const Program& program, Trace trace);

  void run(const Step& step);
  /// Checks every element that surely has a value.
  void finish();

 private:
  /// Tensors 0 and 1 are the thread's parts of the world's. The others can be replaced.
  static constexpr int kFirstOwn = 2;

  void perform(Step::Kind kind, Place& place, Dice& dice);
  CapturedCall random_combination(Subject& subject, Dice& dice);
  void capture(const Place& place, Subject& subject, Dice& dice);
  void use_jointly(const Place& place, Subject& subject, Dice& dice);
  void scatter(const Place& place, const View& view, Dice& dice);
  void renew_handle(Subject& subject, Dice& dice);
  void clone(const Subject& subject, Dice& dice);
  void replace(const Place& place, Dice& dice);
  void install(Subject subject, Dice& dice);

  Axes random_shape(Dice& dice, std::int64_t limit) const;
  /// Often `subject` itself, so that operands overlap.
  Subject& partner_for(Subject& subject, Dice& dice);
  /// A source and a target of one shape. The target is of `subject`.
  std::pair<View, View> random_pair(Subject& subject, Dice& dice);

  const World& world_;
  Commons& commons_;
  const Views views_;
  const Trace trace_;
  std::vector<Place> places_;
  std::array<Subject, kTensorsForAThread> subjects_;
  Referee referee_;
  Operations operations_;
  Graphs graphs_;
};

}  // namespace ferry::model
