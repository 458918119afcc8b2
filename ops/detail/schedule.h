// The order in which a program's values are computed for a row, on any backend.
#pragma once

#include <bitset>

#include "ferry/ops/detail/plan.h"

namespace ferry::ops::detail {

/// There is one pass over a row's elements for each stage of folds, and a last one that stores
/// them.
struct Schedule {
  using Values = std::bitset<kMostValues>;

  struct Pass {
    Values before;    // Computed once for the row, from the folds of earlier passes.
    Values elements;  // Computed for each element.
    Values folds;
  };

  /// Bit k of `varying` says that input k has different elements within a row. If a row is
  /// `resident`, what a pass computes for its elements is still there for later passes.
  Schedule(const Program& program, std::uint32_t varying, bool resident);

  Values per_row;  // Those that are the same for all of a row's elements.
  Small<Pass, 4> passes;
};

/// Calls `action(index)` for each of `values`, from the first on.
template <class Action>
void for_each(const Program& program, const Schedule::Values& values, Action action) {
  for (int i = 0; i < std::ssize(program.values); ++i) {
    if (values[i]) action(i);
  }
}

}  // namespace ferry::ops::detail
