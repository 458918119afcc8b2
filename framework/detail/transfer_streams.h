// The streams on which the core runs a device's copies.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// The kinds of copy. A copy may queue behind another only if both are in the same lane.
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
  /// held up by anything else, so unrelated work can neither delay the copy nor fail it. `subject`
  /// stands for the tensor that the copy writes: copies to one tensor may fail together.
  std::shared_ptr<StreamState> choose(Lane lane, const Stamps& data, const Stamps& order,
                                      std::uint64_t subject = 0);

 private:
  struct Entry {
    std::shared_ptr<StreamState> stream;
    Lane lane;
    std::uint64_t subject = 0;
    // What the stream's last copy waited for. This covers all that its earlier copies waited for.
    Stamps data = {};
    Stamps order = {};
  };

  /// Either is the end of `entries_` if there is none.
  struct Found {
    std::list<Entry>::iterator idle;
    /// A busy stream whose work waits for nothing that the new copy would not wait for anyway.
    std::list<Entry>::iterator leader;
  };

  Found find(Lane lane, const Stamps& data, const Stamps& order, std::list<Entry>& surplus);
  /// Whether one of its copies can fail while the device goes on working.
  bool fails_alone(const StreamState& stream) const;

  DeviceState& device_;
  Mutex mutex_;
  std::list<Entry> entries_;  // The oldest first.
};

}  // namespace ferry::detail
