// The streams on which the core runs a device's copies.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// Copies in one lane may queue behind each other. One that the host is waiting for queues behind
/// nothing.
enum class Lane { kIn, kOut, kExpress };

class TransferStreams {
 public:
  explicit TransferStreams(DeviceState& device) : device_(device) {}

  /// A stream for a copy that will wait for `data` and `order`, and end with an event. It is not
  /// held up by anything else, so unrelated work can neither delay the copy nor fail it.
  std::shared_ptr<StreamState> choose(Lane lane, const Stamps& data, const Stamps& order);

 private:
  struct Entry {
    std::shared_ptr<StreamState> stream;
    Lane lane;
    Stamps awaited;
  };

  Entry* find(Lane lane, const Stamps& data, const Stamps& order, std::vector<Entry>& surplus);

  DeviceState& device_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace ferry::detail
