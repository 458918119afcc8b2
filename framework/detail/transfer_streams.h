// The streams on which the core runs a device's copies.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// Work in one lane may queue behind other work in it.
enum class Lane {
  kIn,
  kOut,
  kSave,     // Copies that wait for order alone, so that only a fault of the device can fail them.
  kFollow,   // Host functions that follow up a copy.
  kExpress,  // Queues behind nothing, for a copy that the host is waiting for.
};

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
    // What its last work waited for. That implies what all its earlier work did.
    Stamps data = {};
    Stamps order = {};
  };

  Entry* find(Lane lane, const Stamps& data, const Stamps& order, std::vector<Entry>& surplus);

  DeviceState& device_;
  Mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace ferry::detail
