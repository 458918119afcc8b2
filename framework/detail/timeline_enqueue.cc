// What a `Timeline` puts into its stream: host functions, and waits for other streams.
#include <utility>

#include "ferry/framework/detail/interruption.h"
#include "ferry/framework/detail/parking.h"
#include "ferry/framework/detail/span.h"
#include "ferry/framework/detail/timeline.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

/// The timeline whose host function this thread is running or destroying, if any.
thread_local const Timeline* running = nullptr;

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

/// An event whose owners also own the device.
std::shared_ptr<IEvent> with_device(std::shared_ptr<IEvent> event,
                                    std::shared_ptr<IDevice> device) {
  const auto both = std::make_shared<std::pair<std::shared_ptr<IDevice>, std::shared_ptr<IEvent>>>(
      std::move(device), std::move(event));
  return {both, both->second.get()};
}

}  // namespace

/// A user's function in a stream. A function only starts if the earlier work succeeded, so `run`
/// notes that first. The earlier results then stay readable even if the function throws.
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

bool Timeline::inside_function() noexcept { return running != nullptr; }

void Timeline::refuse_own_function(std::uint64_t seq) const {
  if (running == this && !done(seq)) {
    throw Error(ErrorCode::kAccessConflict, "a function on a stream of " + device_name_ +
                                                " would wait for its own stream for ever");
  }
}

void Timeline::enqueue(std::function<void()> function) {
  if (is_inline_) return function();
  check();
  // Declared before the lock, so that what the user captured is never destroyed under it.
  const auto task = std::make_shared<Function>(shared_from_this(), std::move(function));
  if (functions_) {
    // `Function::run` notes that the earlier work succeeded, but it never runs if the stream fails
    // just before it. Where an event is cheap, record one to cover that case.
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
  // The device's event orders the streams, but knows nothing of a host function that threw. The
  // helper's event passes that failure on.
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

std::vector<std::shared_ptr<IEvent>> Timeline::events_covering(std::uint64_t seq) {
  const std::optional<Marker> marker = find_marker(seq);
  if (!marker) return {};
  std::vector events{with_device(marker->event, marker->device)};
  if (marker->helper_event) events.push_back(marker->helper_event);
  return events;
}

}  // namespace ferry::detail
