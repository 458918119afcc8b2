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

/// Suspends the coroutine until the work before `event` has ended, and then throws that work's
/// failure, if any. Does not block.
///
/// If the work has already ended, the coroutine is not suspended. Otherwise it resumes on one of
/// Ferry's threads, where it may block and call any driver.
inline detail::Awaiter operator co_await(const Event& event) { return detail::Awaiter(event); }
/// The same as `co_await stream.record()`, so it also throws what `Stream::record` throws.
inline detail::Awaiter operator co_await(const Stream& stream) {
  return detail::Awaiter(stream.record());
}

/// A future that becomes ready when the work before `event` has ended. If that work failed, the
/// future's `get` throws the failure. Neither this call nor the future's destructor blocks. Throws
/// `kDevice` if it needs a new thread and the system refuses one.
FERRY_API std::future<void> when_done(const Event& event);
/// A future for all work enqueued on `stream` so far, like the overload for an event. A failure of
/// the stream goes to the future, even if it is already known. Does not block. Throws
/// `kInvalidArgument` if this thread is capturing `stream` into a `Graph`, and `kUnsupported` if
/// the program is capturing it with CUDA's own API.
FERRY_API std::future<void> when_done(const Stream& stream);

}  // namespace ferry
