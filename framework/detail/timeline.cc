#include "ferry/framework/detail/timeline.h"

#include <algorithm>
#include <new>
#include <utility>

#include "ferry/framework/detail/checks.h"
#include "ferry/framework/detail/interruption.h"
#include "ferry/framework/detail/parking.h"
#include "ferry/framework/detail/span.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

std::atomic<std::uint64_t> next_id{1};
thread_local const Timeline* running = nullptr;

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

/// Hides an event's failure, for a waiter that needs only the order.
class QuietEvent : public IEvent {
 public:
  explicit QuietEvent(std::shared_ptr<IEvent> event) : event_(std::move(event)) {}

  bool query() override {
    try {
      return event_->query();
    } catch (...) {
      return true;
    }
  }
  void synchronize() override {
    try {
      event_->synchronize();
    } catch (...) {  // Ignored: failed work has ended too.
    }
  }
  void* extension(const boost::typeindex::type_index& type) override {
    return type == boost::typeindex::type_id<INotifying>() ? event_->extension(type) : nullptr;
  }

 private:
  std::shared_ptr<IEvent> event_;
};

bool has_succeeded(IEvent& event) noexcept {
  try {
    return event.query();
  } catch (...) {
    return false;
  }
}

/// An event whose owners also own the device.
std::shared_ptr<IEvent> with_device(std::shared_ptr<IEvent> event,
                                    std::shared_ptr<IDevice> device) {
  const auto both = std::make_shared<std::pair<std::shared_ptr<IDevice>, std::shared_ptr<IEvent>>>(
      std::move(device), std::move(event));
  return {both, both->second.get()};
}

}  // namespace

/// A user's function in a stream. That it starts at all shows that earlier work succeeded, which
/// keeps that work's results readable if this one throws.
class Timeline::Function {
 public:
  Function(std::shared_ptr<Timeline> timeline, std::function<void()> body)
      : timeline_(std::move(timeline)), body_(std::move(body)) {}
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() {
    const Scope scope(timeline_.get());
    body_ = nullptr;
  }

  void run(std::uint64_t earlier) {
    timeline_->succeed(earlier);
    const Scope scope(timeline_.get());
    try {
      body_();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(ErrorCode::kDevice, std::string("an enqueued function threw: ") + error.what());
    } catch (...) {
      throw Error(ErrorCode::kDevice, "an enqueued function threw");
    }
  }

 private:
  struct Scope {
    explicit Scope(const Timeline* timeline) : outer(std::exchange(running, timeline)) {}
    ~Scope() { running = outer; }
    const Timeline* outer;
  };

  std::shared_ptr<Timeline> timeline_;
  std::function<void()> body_;
};

Timeline::Timeline(std::shared_ptr<IDevice> device, std::string device_name,
                   std::unique_ptr<IStream> stream)
    : device_key_(device.get()),
      device_name_(std::move(device_name)),
      id_(next_id++),
      is_inline_(!stream),
      recording_(recording()),
      stream_(stream ? std::move(stream) : std::make_unique<InlineStream>()),
      functions_(find_extension<IHostFunctions>(*stream_)),
      gates_(find_extension<IGates>(*stream_)),
      usable_(find_extension<IStreamCheck>(*stream_)),
      cheap_events_(find_extension<ICheapEvents>(*stream_)),
      device_(std::move(device)) {}

bool Timeline::inside_function() noexcept { return running != nullptr; }

std::optional<Timeline::Visit> Timeline::visit_after(std::uint64_t seq) {
  Visit visit(submit_mutex_);
  if (closed_ || failed() || touched_.load(std::memory_order_relaxed) > seq) return std::nullopt;
  try {
    if (usable_) usable_->check_usable();
  } catch (const Error&) {
    return std::nullopt;
  }
  // So that the earlier work's results outlive a failure of the visitor's.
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

void Timeline::enqueue(std::function<void()> function) {
  if (is_inline_) return function();
  check();
  // Declared before the lock, so that what the user captured is never destroyed under it.
  const auto task = std::make_shared<Function>(shared_from_this(), std::move(function));
  if (functions_) {
    // The function's start says as much, unless the stream fails before it gets to start.
    if (cheap_events_) protect_results();
    functions_->enqueue([task, earlier = next_++] { task->run(earlier); });
  } else if (gates_) {
    const std::lock_guard lock(submit_mutex_);
    const std::uint64_t earlier = record_locked();
    HostStream& helper = helper_locked();
    if (const std::optional<Marker> reached = find_marker(earlier)) {
      helper.wait(with_device(reached->event, reached->device));
    }
    helper.enqueue([task, earlier, gate = gates_->close_gate()] { task->run(earlier); });
  } else {
    synchronize();
    try {
      task->run(0);
    } catch (const Error&) {
      fail(next_++, std::current_exception());
    }
  }
  touch(seq());
}

void Timeline::wait(const Stamp& stamp, Need need) {
  if (stamp.done() || stamp.timeline.get() == this) return;
  if (is_inline_) {
    const SafeToInterrupt safe;  // The thread has yet to start the work that it waits to do.
    return stamp.host_wait(need);
  }
  Timeline& source = *stamp.timeline;
  if (recording_)
    const Span span({Activity::Kind::kStreamWait, device_name_ + " for " + source.device_name_});
  touch(seq());
  source.mark(stamp.seq);
  std::optional<Marker> marker = source.find_marker(stamp.seq, device_key_);
  const bool source_failed = source.failed();
  if (!marker || (source_failed && stamp.poll() != Progress::kPending)) {
    return stamp.host_wait(need);  // It has ended, so this only throws or returns.
  }
  if (need == Need::kData || cheap_events_) protect_results();
  {
    const std::lock_guard lock(submit_mutex_);
    if (last_wait_id_ == source.id_ && last_wait_seq_ >= stamp.seq) return;
    if (usable_) usable_->check_usable();
    if (need == Need::kData && last_wait_id_ != source.id_) remember_source(source);
    if (wait_locked(*marker, need, source_failed)) {
      if (need == Need::kData) {
        last_wait_id_ = source.id_;
        last_wait_seq_ = marker->seq;
      }
      return;
    }
  }
  stamp.host_wait(need);
}

bool Timeline::wait_locked(Marker& marker, Need need, bool source_failed) {
  if (marker.device) marker.event = with_device(std::move(marker.event), marker.device);
  if (need == Need::kOrder) {
    const auto quiet = std::make_shared<QuietEvent>(marker.event);
    return stream_->wait(quiet) || (!source_failed && stream_->wait(marker.event)) ||
           bridge_locked(quiet);
  }
  if (!stream_->wait(marker.event) && !bridge_locked(marker.event)) return false;
  // The device event gave the order. This passes on a host function's failure.
  if (marker.helper_event && !stream_->wait(marker.helper_event)) {
    helper_locked().wait(marker.helper_event);
  }
  return true;
}

bool Timeline::bridge_locked(const std::shared_ptr<IEvent>& event) {
  if (gates_) {
    HostStream& helper = helper_locked();
    helper.wait(event);
    helper.enqueue([gate = gates_->close_gate()] {});
  } else if (functions_) {
    functions_->enqueue([event] { event->synchronize(); });
  }
  return gates_ || functions_;
}

HostStream& Timeline::helper_locked() {
  if (!helper_) helper_ = std::make_unique<HostStream>();
  return *helper_;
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

std::vector<std::shared_ptr<IEvent>> Timeline::events_covering(std::uint64_t seq) {
  const std::optional<Marker> marker = find_marker(seq);
  if (!marker) return {};
  std::vector events{with_device(marker->event, marker->device)};
  if (marker->helper_event) events.push_back(marker->helper_event);
  return events;
}

void Timeline::refuse_own_function(std::uint64_t seq) const {
  if (running == this && !done(seq)) {
    throw Error(ErrorCode::kAccessConflict, "a function on a stream of " + device_name_ +
                                                " would wait for its own stream for ever");
  }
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

// Keeps the markers in proportion to the work in flight, at one query for many records.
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
  // One failed marker speaks for all the failed ones before it.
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

void Timeline::locate_failure() {
  if (failure_located_) return;
  Progress progress = Progress::kDone;
  while (progress == Progress::kDone) progress = poll(done_.load() + 1);
  if (progress == Progress::kFailed) failure_located_ = true;
}

void Timeline::remember_source(Timeline& source) {
  const std::lock_guard lock(lock_);
  for (const auto& [id, known] : sources_) {
    if (id == source.id_) return;
  }
  std::erase_if(sources_, [](const auto& known) { return known.second.expired(); });
  sources_.emplace_back(source.id_, source.weak_from_this());
}

// A failure is often thrown from downstream of where it began. The streams that it came through
// must count as reported too, or they would go on taking work and skipping it.
void Timeline::mark_reported() {
  if (reported_.exchange(true)) return;
  std::unique_lock lock(lock_);
  const auto sources = std::move(sources_);
  sources_.clear();
  lock.unlock();
  for (const auto& [id, weak] : sources) {
    const std::shared_ptr<Timeline> source = weak.lock();
    if (!source) continue;
    source->locate_failure();
    if (source->failed()) source->mark_reported();
  }
}

void Timeline::report() {
  std::exception_ptr failure;
  {
    const std::lock_guard lock(lock_);
    failure = failure_;
  }
  mark_reported();
  const std::string prefix = "a stream of " + device_name_ + " failed: ";
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    throw Error(error.code(), prefix + error.what());
  } catch (const std::exception& error) {
    throw Error(ErrorCode::kDevice, prefix + error.what());
  } catch (...) {
    throw Error(ErrorCode::kDevice, prefix + "unknown exception");
  }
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
    // An error from recording can pass. If it does not, the work has to end now.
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
