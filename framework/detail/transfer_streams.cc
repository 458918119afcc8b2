#include "ferry/framework/detail/transfer_streams.h"

#include <algorithm>

#include "ferry/framework/detail/device_state.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kStreamsKept = 8;

bool implies(const Stamps& stamps, const Stamp& other) {
  return std::ranges::any_of(stamps, [&](const Stamp& stamp) {
    return stamp.timeline == other.timeline && stamp.seq >= other.seq;
  });
}

/// Whether work that waits for `one` and `other` loses nothing by also waiting for `earlier`.
bool adds_nothing(const Stamps& earlier, const Stamps& one, const Stamps& other) {
  return std::ranges::all_of(earlier, [&](const Stamp& stamp) {
    return implies(one, stamp) || implies(other, stamp) || stamp.poll() == Progress::kDone;
  });
}

}  // namespace

std::shared_ptr<StreamState> TransferStreams::choose(Lane lane, const Stamps& data,
                                                     const Stamps& order) {
  std::vector<Entry> surplus;  // Closed after the lock is released.
  std::unique_lock lock(mutex_);
  Entry* entry = find(lane, data, order, surplus);
  if (!entry) {
    lock.unlock();
    std::shared_ptr<StreamState> fresh = device_.track(device_.backend().create_stream());
    lock.lock();
    entry = &entries_.emplace_back(Entry{std::move(fresh), lane});
  }
  entry->lane = lane;
  entry->data = data;
  entry->order = order;
  return entry->stream;
}

TransferStreams::Entry* TransferStreams::find(Lane lane, const Stamps& data, const Stamps& order,
                                              std::vector<Entry>& surplus) {
  std::size_t idle = SIZE_MAX;
  for (std::size_t i = 0; i < entries_.size();) {
    Entry& entry = entries_[i];
    Timeline& timeline = *entry.stream->timeline;
    const bool in_use = entry.stream.use_count() > 1;  // Another thread is enqueuing on it.
    const bool is_idle = !in_use && timeline.last().poll() == Progress::kDone;
    if (timeline.failed() || (is_idle && idle != SIZE_MAX && entries_.size() > kStreamsKept)) {
      surplus.push_back(std::move(entry));
      entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(i));
      continue;
    }
    if (is_idle) {
      if (lane == Lane::kExpress && entries_.size() <= kStreamsKept) return &entry;
      idle = std::min(idle, i);
    } else if (!in_use && lane != Lane::kExpress && entry.lane == lane &&
               adds_nothing(entry.data, data, {}) && adds_nothing(entry.order, data, order)) {
      return &entry;  // Before an idle one, so that a link serves copies in the order asked.
    }
    ++i;
  }
  return idle == SIZE_MAX ? nullptr : &entries_[idle];
}

}  // namespace ferry::detail
