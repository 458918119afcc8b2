// What streams need to know of the graph that a thread is capturing.
#pragma once

#include <functional>
#include <string>

#include "ferry/framework/detail/timeline.h"

namespace ferry::detail {

/// The tensor layer implements it. Only the thread that is capturing uses it, so other threads'
/// work on the same stream runs as usual.
class ICapture {
 public:
  explicit ICapture(const Timeline& stream) noexcept : stream_(stream) {}
  virtual ~ICapture() = default;

  bool takes(const Timeline& stream) const noexcept {
    return &stream == &stream_ || (calls != 0 && stream.is_inline());
  }
  const Timeline& timeline() const noexcept { return stream_; }

  virtual void add_function(StreamState& stream, std::function<void()> function) = 0;
  virtual void add_wait(const Event& event) = 0;
  virtual void add_preparation(void (*prepare)(const Stream&)) = 0;
  /// For a call that does not know its own line, such as " in the capture at main.cc:7".
  virtual std::string whereabouts() const = 0;

  /// The open `CallScope`s of its stream.
  int calls = 0;

 private:
  const Timeline& stream_;
};

FERRY_THREAD_LOCAL inline ICapture* this_capture = nullptr;

/// Null unless this thread's work on `stream` goes into a graph.
inline ICapture* capture_of(const Timeline& stream) noexcept {
  ICapture* const capture = this_capture;
  return capture && capture->takes(stream) ? capture : nullptr;
}

/// Throws `kInvalidArgument`. `call` names the function and the place that called it.
[[noreturn]] void refuse_to_capture(const std::string& call, const std::string& why);

/// Throws if this thread is capturing `stream`. For calls that wait for the stream or record an
/// event on it, since captured work has not been enqueued.
void refuse_if_captured(const Timeline& stream, const char* call);

}  // namespace ferry::detail
