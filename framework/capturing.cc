#include "ferry/framework/capturing.h"

#include "ferry/framework/detail/capture.h"
#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/error.h"

namespace ferry::detail {

bool is_captured(const Stream& stream) noexcept {
  return capture_of(*Handles::state(stream)->timeline) != nullptr;
}

void refuse_to_capture(const std::string& call, const std::string& why) {
  throw Error(ErrorCode::kInvalidArgument, "cannot capture " + call + ": " + why);
}

void refuse_if_captured(const Timeline& stream, const char* call) {
  if (const ICapture* const capture = capture_of(stream)) {
    refuse_to_capture(call + capture->whereabouts(),
                      "the stream's work will not run until the graph is launched");
  }
}

void refuse_if_captured(const Stream& stream, const char* call) {
  refuse_if_captured(*Handles::state(stream)->timeline, call);
}

void prepare_streams(const Stream& stream, void (*prepare)(const Stream&)) {
  prepare(stream);
  if (ICapture* const capture = capture_of(*Handles::state(stream)->timeline))
    capture->add_preparation(prepare);
}

CallScope::CallScope(const Stream& stream) noexcept {
  if (this_capture) [[unlikely]] {
    capture_ = capture_of(*Handles::state(stream)->timeline);
    if (capture_) ++capture_->calls;
  }
}

CallScope::~CallScope() {
  if (capture_) --capture_->calls;
}

bool CallScope::is_captured() noexcept { return this_capture && this_capture->calls != 0; }

Uncaptured::Uncaptured() noexcept : capture_(std::exchange(this_capture, nullptr)) {}

Uncaptured::~Uncaptured() { this_capture = capture_; }

}  // namespace ferry::detail
