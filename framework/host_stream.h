// A ready-made stream for backends whose work is host code.
#pragma once

#include <functional>
#include <memory>

#include "ferry/framework/extensions.h"

namespace ferry {

namespace detail {
/// Stream: it has events that cost next to nothing and cannot fail.
class FERRY_API ICheapEvents {
 public:
  virtual ~ICheapEvents() = default;
  virtual std::shared_ptr<IEvent> record_cheaply() = 0;
};
}  // namespace detail

/// Runs functions in order on Ferry's pool of threads, and holds no thread while it is idle or
/// waits for an event. After a function throws, the rest are destroyed in order without being run.
/// It accepts any backend's events. In a forked child it has failed if it had work at the fork.
class FERRY_API HostStream : public IStream, public IHostFunctions, public ITiming {
 public:
  HostStream();
  /// Does not block: what is queued still runs.
  ~HostStream() override;
  HostStream(const HostStream&) = delete;
  HostStream& operator=(const HostStream&) = delete;

  void enqueue(std::function<void()> function) override;
  std::shared_ptr<IEvent> record() override;
  std::shared_ptr<ITimedEvent> record_timed() override;
  bool wait(const std::shared_ptr<IEvent>& event) override;
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  class Queue;
  class Point;
  std::shared_ptr<Queue> queue_;
};

}  // namespace ferry
