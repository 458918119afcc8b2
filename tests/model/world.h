// What lasts from one program to the next, so that a long run is also a soak.
#pragma once

#include <vector>

#include "tests/model/program.h"
#include "tests/model/work.h"

namespace ferry::model {

struct World {
  static constexpr int kBand = 200;
  static constexpr int kRows = 20;
  static constexpr int kColumnsForAThread = 6;

  explicit World(const std::vector<Device>& others);

  std::vector<Device> devices;  // The host first.
  std::vector<std::vector<Kernel>> kernels;
  std::vector<Place> places;  // The host's default stream first.
  /// Each thread has a band of this as its tensor 0.
  Tensor bands{{kMostThreads * kBand}, "bands"};
  /// The columns of this are dealt to the threads in turn, as their tensor 1.
  Tensor matrix{{kRows, kMostThreads* kColumnsForAThread}, "matrix"};
};

}  // namespace ferry::model
