// A tensor under test: its storage's model, and several handles to it.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "tests/model/dice.h"
#include "tests/model/view.h"

namespace ferry::model {

struct Subject {
  Subject() = default;
  /// `root` lies at `layout` in a storage of which nothing is written. `index` names it in traces.
  Subject(int index, const TensorView<Value>& root, const Layout& layout);
  // The views point into the model, which a move leaves in place and a copy would not.
  Subject(Subject&&) = default;
  Subject& operator=(Subject&&) = default;

  /// Over memory of the test's own, filled from `first` upwards. The memory may be pinnable, and
  /// if `may_have_gaps` it may have strides.
  static Subject external(int index, Dice& dice, const Axes& shape, Value first,
                          bool may_have_gaps);

  /// Everything of the storage that this thread may touch.
  const View& root() const { return handles[0]; }
  /// The device may no longer hold any of it.
  void forget(std::size_t device);
  /// Checks that the memory between the elements of strided external memory is as it was.
  void check_gaps() const;

  std::vector<Element> model;
  std::array<View, 4> handles;
  std::shared_ptr<std::vector<Value>> memory;  // Null unless it is external.
};

}  // namespace ferry::model
