// Waiting for a stream or an event without blocking: `co_await`, and futures.
#pragma once

#include <coroutine>
#include <future>
#include <utility>

#include "ferry/framework/api.h"
#include "ferry/framework/stream.h"

namespace ferry {

namespace detail {

class FERRY_API Awaiter {
 public:
  explicit Awaiter(const Event& event) noexcept : event_(event) {}

  bool await_ready() const { return event_.query(); }
  void await_suspend(std::coroutine_handle<> coroutine) const;
  void await_resume() const { event_.synchronize(); }

 private:
  Event event_;
};

}  // namespace detail

/// Suspends until the work before the event has ended, then throws its failure, if any. Unless that
/// has happened already, the coroutine goes on in one of Ferry's threads, where it may block and
/// call any driver.
inline detail::Awaiter operator co_await(const Event& event) { return detail::Awaiter(event); }
/// The same for the stream's work so far.
inline detail::Awaiter operator co_await(const Stream& stream) {
  return detail::Awaiter(stream.record());
}

/// Ready when the work before the event has ended; `get` throws its failure. Destroying the future
/// does not wait.
FERRY_API std::future<void> when_done(const Event& event);
FERRY_API std::future<void> when_done(const Stream& stream);

}  // namespace ferry
