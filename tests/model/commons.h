// A tensor whose very same elements all of a program's threads read and update.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "tests/model/dice.h"
#include "tests/model/work.h"

namespace ferry::model {

/// The order of the threads is unknown, so an update only adds, and any order gives the same sums.
/// A reader must see every update that had ended before its access, and none that began after it.
///
/// The tensor has two planes, and each update adds the same to both. A reader that finds them
/// different has seen half of an update.
class Commons {
 public:
  /// If `one_shape`, all boxes are of the same reshaping of the tensor.
  explicit Commons(bool one_shape);

  /// These may be called from any threads. They do nothing if the device has no room.
  void add(const Place& place, Dice& dice, const Trace& trace);
  void check(const Place& place, Dice& dice, const Trace& trace) const;
  /// Prefetches a box, or drops the tensor from the device.
  void move(const Place& place, Dice& dice, const Trace& trace) const;

  /// Checks the exact sums. Call it once the threads have ended.
  void check_totals() const;

 private:
  static constexpr int kPlane = 120;
  using Sums = std::array<Value, kPlane>;
  using SharedSums = std::array<std::atomic<Value>, kPlane>;

  /// Covers the same elements of both planes.
  View random_box(Dice& dice) const;
  static Sums snapshot(const SharedSums& sums);
  /// `seen` has the values of `box` in row-major order.
  static void check_values(const View& box, const std::vector<Value>& seen, const Sums& least,
                           const Sums& most);

  const bool one_shape_;
  const View whole_;
  // For each element of a plane, the sum of the updates that have begun, and of those that ended.
  SharedSums begun_{};
  SharedSums ended_{};
};

}  // namespace ferry::model
