#include "ferry/framework/detail/transfer_streams.h"

#include <algorithm>

#include "ferry/framework/detail/device_state.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kIdleStreamsKept = 8;
// `choose` scans every stream, so their number is limited. A dropped stream still finishes its
// work.
constexpr std::size_t kBusyStreamsKept = 32;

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
                                                     const Stamps& order, std::uint64_t subject) {
  std::list<Entry> surplus;  // Closed after the lock is released.
  std::unique_lock lock(mutex_);
  auto [entry, leader] = find(lane, data, order, surplus);
  Stamp turn;
  // Prefer queuing behind a busy stream to taking an idle one, so that copies cross the link in the
  // order in which they were requested.
  if (leader != entries_.end()) {
    if (leader->subject == subject || !fails_alone(*leader->stream)) {
      entry = leader;
    } else {
      turn = leader->stream->timeline->last();
      leader->lane = Lane::kExpress;  // The next copy goes behind this one instead.
    }
  }
  if (entry == entries_.end()) {
    lock.unlock();
    std::list<Entry> fresh{{device_.track(device_.backend().create_stream()), lane}};
    lock.lock();
    entry = fresh.begin();
    entries_.splice(entries_.end(), fresh);
    if (entries_.size() > kBusyStreamsKept)
      surplus.splice(surplus.end(), entries_, entries_.begin());
  }
  entry->lane = lane;
  entry->subject = subject;
  entry->data = data;
  entry->order = order;
  std::shared_ptr<StreamState> stream = entry->stream;
  lock.unlock();
  stream->timeline->wait(turn, Need::kOrder);
  return stream;
}

// On a GPU, a fault fails every stream of the context at once, and the host's own copies never
// fail. That leaves devices whose copies are host functions.
bool TransferStreams::fails_alone(const StreamState& stream) const {
  return !device_.is_host() && find_extension<IHostFunctions>(stream.timeline->backend());
}

TransferStreams::Found TransferStreams::find(Lane lane, const Stamps& data, const Stamps& order,
                                             std::list<Entry>& surplus) {
  Found found{entries_.end(), entries_.end()};
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    Timeline& timeline = *entry->stream->timeline;
    const bool in_use = entry->stream.use_count() > 1;  // Another thread is enqueuing on it.
    const bool is_idle = !in_use && timeline.last().poll() == Progress::kDone;
    const bool has_idle = found.idle != entries_.end();
    if (timeline.failed() || (is_idle && has_idle && entries_.size() > kIdleStreamsKept)) {
      surplus.splice(surplus.end(), entries_, entry);
    } else if (is_idle) {
      if (!has_idle) found.idle = entry;
      if (lane == Lane::kExpress && entries_.size() <= kIdleStreamsKept) break;
    } else if (!in_use && lane != Lane::kExpress && entry->lane == lane &&
               found.leader == entries_.end() && adds_nothing(entry->data, data, {}) &&
               adds_nothing(entry->order, data, order)) {
      found.leader = entry;
      if (!fails_alone(*entry->stream)) break;
    }
  }
  return found;
}

}  // namespace ferry::detail
