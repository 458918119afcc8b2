// How a graph is launched within some room: its parts, and what comes and goes between them.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>

#include "ferry/tensor/detail/graph/part.h"

namespace ferry::detail {

struct GraphPlan {
  /// A part, with what happens around it.
  struct Stage {
    /// An item whose upload starts before this part, and the stage that needs the item.
    struct Arrival {
      std::size_t item;
      std::size_t stage;
    };

    std::unique_ptr<Part> part;
    std::vector<Arrival> arrivals = {};
    /// After the part, the bytes of `vacancies` are discarded, and then the items of `departures`
    /// are evicted.
    std::vector<const Vacancy*> vacancies = {};
    std::vector<std::size_t> departures = {};
  };

  /// Bytes that the graph uses, with its net effect on them. A launch by parts claims all of these
  /// first.
  struct Use {
    Storage* storage;
    Footprint bytes;
    Mode mode;
  };

  /// Throws `kOutOfMemory` if a step does not fit in `room`.
  GraphPlan(const Recording& recording, DeviceState& device, std::size_t room,
            const std::string& name);

  const std::size_t room;
  const Layout layout;
  std::vector<Stage> stages;
  std::vector<Use> uses;
  /// For each item, whether it is meant to be on the device when a launch begins.
  std::vector<bool> stays;
  /// The device's count of evicted bytes when the last launch by parts ended.
  mutable std::atomic<std::uint64_t> evicted_at_last_end;
};

}  // namespace ferry::detail
