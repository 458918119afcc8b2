// Random layouts, each with the elements of every rank worked out in the plainest way.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "ferry/mpi/mpi.h"

namespace ferry::testing {

struct RandomLayout {
  /// All ranks get the same from the same `random`.
  static RandomLayout make(const mpi::Communicator& ranks, const Shape& shape, std::mt19937& random,
                           bool wants_disjoint);

  /// The row-major indices of a rank's view, in order.
  std::vector<std::size_t> view_of(int rank) const;

  mpi::Layout layout;
  /// For each rank and axis, whether its view has each index.
  std::vector<std::vector<std::vector<bool>>> frames;
  /// For each rank, whether it uses each element.
  std::vector<std::vector<bool>> uses;
  bool has_corners = true;
};

inline int below(std::mt19937& random, std::int64_t limit) {
  return static_cast<int>(random() % limit);
}

}  // namespace ferry::testing
