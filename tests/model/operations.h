// Each operation on a thread's own views, done on Ferry and on the model side by side.
#pragma once

#include <future>
#include <vector>

#include "tests/model/referee.h"

namespace ferry::model {

/// One operand of a joint acquire.
struct Part {
  enum class Use { kRead, kUpdate, kOverwrite };

  View view;
  Use use;
};

class Operations {
 public:
  Operations(const World& world, Referee& referee, bool alone)
      : host_(world.places[0]), referee_(referee), alone_(alone) {}

  /// `in` may be null. If the formula takes from it, it is `out` or shares no element with it.
  void write(const Place& place, const View* in, const View& out, const Formula& formula);
  void copy(const Place& place, const View& from, const View& to);
  /// Acquires the parts together, and then uses each in turn. Parts that overlap must share
  /// memory, so a read sees what the parts before it wrote.
  void use_jointly(const Place& place, std::vector<Part> parts, Value add);
  /// Ends a `write_only` guard by an exception.
  void abandon(const Place& place, const View& view);
  void touch(const Place& place, const View& view);
  void prefetch(const Place& place, const View& view);

  /// Reads on the host, and compares.
  void check(const View& view);
  /// The same for just the elements that surely have a value.
  void check_written(const View& view);
  /// Compares the subject's external memory after `write_back`.
  void write_back(const Subject& subject, const View& view);
  /// Waits for the reads of `use_jointly`, and compares what they saw.
  void check_joint_reads();

 private:
  struct JointRead {
    std::future<Value> seen;
    Value expected;
  };

  const Place host_;
  Referee& referee_;
  const bool alone_;
  std::vector<JointRead> joint_reads_;
};

}  // namespace ferry::model
