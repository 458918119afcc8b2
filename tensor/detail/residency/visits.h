// When a storage's evicted copies were last used, which tells a sweep from a change of working set.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>

#include "ferry/tensor/detail/state/footprint_index.h"

namespace ferry::detail {

/// Devices are named by `DeviceState::id`, and times are by that device's `Residents::now`.
class Visits {
 public:
  void remember(std::uint64_t device, const Footprint& extent, std::uint64_t time);
  /// Finds the visits whose bytes are mostly those of `extent`, forgets them, and returns the
  /// earliest time.
  std::optional<std::uint64_t> take(std::uint64_t device, const Footprint& extent);

 private:
  struct Visit {
    std::uint64_t device;
    Footprint extent;
    std::uint64_t time;
    std::list<Visit>::iterator self = {};
  };

  std::list<Visit> visits_;
  std::unique_ptr<FootprintIndex> index_;  // Made at the first eviction.
};

}  // namespace ferry::detail
