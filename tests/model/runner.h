// Runs programs on Ferry and on plain arrays side by side.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferry/ferry.h"
#include "tests/model/program.h"

namespace ferry::model {

inline constexpr int kMostThreads = 3;
inline constexpr int kBand = 200;

/// What lasts from one program to the next, so that a long run is also a soak.
struct World {
  explicit World(const std::vector<Device>& others);

  struct Place {
    Stream stream;
    std::size_t device;
  };

  std::vector<Device> devices;  // The host first.
  std::vector<std::optional<Kernel>> kernels;
  std::vector<Place> places;
  /// Each thread has a band of it as its tensor 0.
  SharedTensor<std::uint32_t> shared{{kMostThreads * kBand}, "shared"};
};

/// The first difference, or nothing.
std::optional<std::string> run(const World& world, const Program& program);

}  // namespace ferry::model
