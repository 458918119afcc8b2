// How a `Timeline` follows its stream's progress: recording events, querying them, and closing.
#include "ferry/framework/detail/timeline.h"

#include <algorithm>
#include <new>
#include <utility>

#include "ferry/framework/detail/checks.h"
#include "ferry/framework/detail/interruption.h"
#include "ferry/framework/detail/span.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

std::atomic<std::uint64_t> next_timeline_id{1};

class InlineStream : public IStream, public IHostFunctions {
 public:
  void enqueue(std::function<void()> function) override { function(); }
  std::shared_ptr<IEvent> record() override { return std::make_shared<Passed>(); }
  bool wait(const std::shared_ptr<IEvent>& event) override {
    event->synchronize();
    return true;
  }
  void* extension(const boost::typeindex::type_index& type) override {
    return offer<IHostFunctions>(this, type);
  }

 private:
  struct Passed : IEvent {
    bool query() override { return true; }
    void synchronize() override {}
  };
};

bool has_succeeded(IEvent& event) noexcept {
  try {
    return event.query();
  } catch (...) {
    return false;
  }
}

}  // namespace

Timeline::Timeline(std::shared_ptr<IDevice> device, std::string device_name,
                   std::unique_ptr<IStream> stream)
    : device_key_(device.get()),
      device_name_(std::move(device_name)),
      id_(next_timeline_id++),
      is_inline_(!stream),
      recording_(recording()),
      stream_(stream ? std::move(stream) : std::make_unique<InlineStream>()),
      functions_(find_extension<IHostFunctions>(*stream_)),
      gates_(find_extension<IGates>(*stream_)),
      usable_(find_extension<IStreamCheck>(*stream_)),
      cheap_events_(find_extension<ICheapEvents>(*stream_)),
      device_(std::move(device)) {}

std::optional<Timeline::Visit> Timeline::visit_after(std::uint64_t seq) {
  Visit visit(submit_mutex_);
  if (closed_ || failed() || touched_.load(std::memory_order_relaxed) > seq) return std::nullopt;
  try {
    if (usable_) usable_->check_usable();
  } catch (const Error&) {
    return std::nullopt;
  }
  // With an event in between, the earlier work's results survive if the visitor's work fails.
  if (marked_.load() < seq) record_locked();
  return visit;
}

void Timeline::begin_capture(ICapturing& backend) {
  const std::lock_guard lock(submit_mutex_);
  if (usable_) usable_->check_usable();
  record_locked();
  touch(seq());  // Keeps visitors away.
  backend.begin_capture();
}

void Timeline::synchronize() {
  refuse_own_function(seq());
  drain_point().host_wait(Need::kData);
}

Progress Timeline::poll(std::uint64_t seq) {
  const bool ended = seq <= ended_.load();
  const std::optional<Marker> marker = find_marker(seq);
  const Progress seen = marker ? observe(*marker, false) : Progress::kPending;
  if (done(seq)) return Progress::kDone;
  return ended && !marker ? Progress::kFailed : seen;
}

void Timeline::host_wait(std::uint64_t seq, Need need) {
  refuse_own_function(seq);
  std::optional<Span> span;
  if (recording_) span.emplace(Activity{Activity::Kind::kWait, device_name_});
  mark(seq);
  if (const std::optional<Marker> marker = find_marker(seq)) {
    SafeToInterrupt::poll_until([&] { return observe(*marker, false) != Progress::kPending; });
    observe(*marker, true);
  }
  if (need == Need::kData && !done(seq)) report();
}

std::optional<Timeline::Marker> Timeline::find_marker(std::uint64_t seq, const IDevice* holder) {
  const std::lock_guard lock(lock_);
  if (done(seq) || markers_.empty() || markers_.back().seq < seq) return std::nullopt;
  std::optional found = markers_.back().seq == seq
                            ? markers_.back()
                            : *std::ranges::lower_bound(markers_, seq, {}, &Marker::seq);
  if (holder != device_key_) found->device = device_;
  return found;
}

void Timeline::mark(std::uint64_t seq) {
  const auto covered = [&] { return seq <= marked_.load() || seq <= ended_.load(); };
  if (covered()) return;
  const std::lock_guard lock(submit_mutex_);
  if (covered()) return;
  if (usable_) usable_->check_usable();
  record_locked();
}

void Timeline::try_mark(std::uint64_t seq) noexcept {
  try {
    mark(seq);
  } catch (...) {  // Ignored: whoever needs the event records it, and hears of the error.
  }
}

void Timeline::record_after_results() {
  if (is_inline_) return;
  const std::lock_guard lock(submit_mutex_);
  if (usable_) usable_->check_usable();
  record_locked(cheap_events_ != nullptr);
}

std::uint64_t Timeline::record_locked(bool cheaply) {
  FERRY_CHECK_THAT(!holds_lock(LockRank::kStorage), "no backend is called under a storage's lock");
  if (markers_at_last_record_ >= marker_limit_) thin_markers();
  const std::uint64_t seq = next_++;
  Marker marker{seq, nullptr, cheaply ? cheap_events_->record_cheaply() : stream_->record(),
                nullptr};
  if (helper_) {
    marker.helper_event = helper_->record();
    if (has_succeeded(*marker.helper_event)) marker.helper_event = nullptr;
  }
  const std::lock_guard lock(lock_);
  markers_.push_back(std::move(marker));
  markers_at_last_record_ = markers_.size();
  marked_.store(seq, std::memory_order_release);
  return seq;
}

bool Timeline::try_record_locked() noexcept {
  try {
    record_locked();
    return true;
  } catch (...) {
    return false;
  }
}

// Drops the markers of finished work, so that their number follows the work in flight. It queries
// only the middle marker, so the cost is one query for many recorded events.
void Timeline::thin_markers() {
  Marker middle;
  {
    const std::lock_guard lock(lock_);
    if (markers_.size() < marker_limit_) return;
    middle = markers_[markers_.size() / 2];
  }
  const Progress progress = observe(middle, false);
  if (progress == Progress::kPending) marker_limit_ *= 2;
  if (progress != Progress::kFailed) return;
  // Keep the first failed marker and this one. Those between add nothing, since they failed too.
  const std::lock_guard lock(lock_);
  std::erase_if(markers_, [&](const Marker& marker) {
    return marker.seq > first_failed_ && marker.seq < middle.seq;
  });
}

Progress Timeline::observe(const Marker& marker, bool block) {
  FERRY_CHECK_THAT(!holds_lock(LockRank::kStorage), "no backend is called under a storage's lock");
  FERRY_CHECK_THAT(!block || held_ranks == 0, "no thread waits for a device under a ranked lock");
  for (IEvent* event : {marker.event.get(), marker.helper_event.get()}) {
    if (!event) continue;
    try {
      if (block) {
        event->synchronize();
      } else if (!event->query()) {
        return Progress::kPending;
      }
    } catch (...) {
      fail(marker.seq, std::current_exception());
      return Progress::kFailed;
    }
  }
  succeed(marker.seq);
  return done(marker.seq) ? Progress::kDone : Progress::kFailed;
}

void Timeline::succeed(std::uint64_t seq) noexcept {
  const std::lock_guard lock(lock_);
  if (seq < first_failed_ && seq > done_.load()) {
    done_ = seq;
    markers_.erase(markers_.begin(), std::ranges::upper_bound(markers_, seq, {}, &Marker::seq));
  }
  if (seq > ended_.load()) ended_ = seq;
}

void Timeline::fail(std::uint64_t seq, std::exception_ptr failure) noexcept {
  const std::lock_guard lock(lock_);
  if (!failure_) failure_ = std::move(failure);
  first_failed_ = std::min(first_failed_, seq);
  failed_ = true;
  if (seq > ended_.load()) ended_ = seq;
}

Stamp Timeline::drain_point() {
  if (is_inline_) return {};
  const std::lock_guard lock(submit_mutex_);
  if (closed_) return last();
  if (usable_) usable_->check_usable();
  return {shared_from_this(), record_locked()};
}

void Timeline::close() noexcept {
  if (is_inline_) return;
  const std::lock_guard lock(submit_mutex_);
  if (closed_) return;
  try {
    if (usable_) usable_->check_usable();
    // Recording may fail only for a moment, so try again. With no final event, nobody could wait
    // for the work later, so it has to be waited for here.
    bool recorded = false;
    for (int tries = 0; tries < 3 && !recorded; ++tries) recorded = try_record_locked();
    if (!recorded) {
      refuse_own_function(seq());
      stream_->synchronize();
      if (helper_) helper_->synchronize();
      succeed(next_++);
    }
  } catch (...) {
    fail(next_++, std::current_exception());
  }
  closed_ = true;
  helper_.reset();
  stream_.reset();
}

void Timeline::retire() noexcept {
  close();
  if (is_inline_) return;
  std::shared_ptr<IDevice> device;
  for (std::uint64_t seq = 1;;) {
    const std::optional<Marker> marker = find_marker(std::max(seq, done_.load() + 1));
    if (!marker) break;
    observe(*marker, true);
    seq = marker->seq + 1;
  }
  const std::lock_guard lock(lock_);
  markers_.clear();
  device.swap(device_);
}

}  // namespace ferry::detail
