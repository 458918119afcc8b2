// When a storage's evicted copies were last used, which tells a sweep from a change of working set.
#pragma once

#include <algorithm>
#include <map>

#include "ferry/framework/detail/device_state.h"
#include "ferry/tensor/detail/range.h"

namespace ferry::detail {

class Visits {
 public:
  void remember(const DeviceState& device, Range extent, std::uint64_t time) {
    take(device, extent);
    visits_[{device.id(), extent.end}] = {extent.begin, time};
  }

  /// Forgets the visits to mostly the same bytes, and gives the earliest, or zero. A neighbouring
  /// window that has only just gone says nothing about this one.
  std::uint64_t take(const DeviceState& device, Range extent) noexcept {
    std::uint64_t time = 0;
    auto it = visits_.upper_bound({device.id(), extent.begin});
    while (it != visits_.end() && it->first.first == device.id() && it->second.begin < extent.end) {
      if (2 * extent.clip({it->second.begin, it->first.second}).size() <=
          std::min(extent.size(), it->first.second - it->second.begin)) {
        ++it;
        continue;
      }
      time = time == 0 ? it->second.time : std::min(time, it->second.time);
      it = visits_.erase(it);
    }
    return time;
  }

 private:
  struct Visit {
    std::size_t begin;
    std::uint64_t time;
  };

  // By device and end.
  std::map<std::pair<std::uint64_t, std::size_t>, Visit> visits_;
};

}  // namespace ferry::detail
