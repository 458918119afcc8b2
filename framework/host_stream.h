// A ready-made stream for backends whose work is host code.
#pragma once

#include <functional>
#include <memory>

#include "ferry/framework/extensions.h"

namespace ferry {

namespace detail {
/// Offered by a stream that has a second kind of event, which costs almost nothing to record and
/// whose recording cannot fail.
class FERRY_API ICheapEvents {
 public:
  virtual ~ICheapEvents() = default;
  virtual std::shared_ptr<IEvent> record_cheaply() = 0;
};
}  // namespace detail

/// A stream that runs functions in order on Ferry's pool of threads. A backend whose work is host
/// code can return one from `IDevice::create_stream`.
///
/// It occupies no thread while it is idle or waits for an event. After a function throws, the later
/// functions are destroyed in order without being run. In a forked child, a stream that had work at
/// the fork has failed with `kDevice`.
///
/// No member blocks but the inherited `synchronize`. `enqueue`, `record_timed` and `wait` throw
/// `kDevice` if they need a new thread and the system refuses one.
class FERRY_API HostStream : public IStream, public IHostFunctions, public ITiming {
 public:
  /// Makes an idle stream. Starts no thread.
  HostStream();
  /// Does not block: what is queued still runs.
  ~HostStream() override;
  HostStream(const HostStream&) = delete;
  HostStream& operator=(const HostStream&) = delete;

  /// Runs `function` after the work enqueued so far.
  void enqueue(std::function<void()> function) override;
  /// Returns an event for the point after the work enqueued so far.
  std::shared_ptr<IEvent> record() override;
  /// Like `record`, with the time from the host's steady clock.
  std::shared_ptr<ITimedEvent> record_timed() override;
  /// Makes later work wait for `event`, which may be any backend's. Always returns true.
  bool wait(const std::shared_ptr<IEvent>& event) override;
  /// Offers `IHostFunctions` and `ITiming`.
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  class Queue;
  class Point;
  std::shared_ptr<Queue> queue_;
};

}  // namespace ferry
