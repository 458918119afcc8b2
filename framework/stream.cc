#include "ferry/framework/stream.h"

#include "ferry/framework/detail/capture.h"
#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/detail/interruption.h"
#include "ferry/framework/error.h"

namespace ferry {

bool Event::query() const {
  const detail::Progress progress = state_->poll();
  if (progress == detail::Progress::kFailed) state_->timeline->report();
  return progress == detail::Progress::kDone;
}

void Event::synchronize() const {
  const detail::SafeToInterrupt safe;
  state_->host_wait(detail::Need::kData);
}

Device Stream::device() const { return Device(state_->device->shared_from_this()); }

void Stream::enqueue(std::function<void()> function) const {
  if (!function) throw Error(ErrorCode::kInvalidArgument, "enqueue: the function is empty");
  if (detail::ICapture* const capture = detail::capture_of(*state_->timeline)) [[unlikely]]
    return capture->add_function(*state_, std::move(function));
  state_->timeline->enqueue(std::move(function));
}

Event Stream::record() const {
  detail::refuse_if_captured(*state_->timeline, "Stream::record");
  state_->timeline->check();
  auto stamp = std::make_shared<const detail::Stamp>(state_->timeline->now());
  stamp->mark();
  return Event(std::move(stamp));
}

void Stream::wait(const Event& event) const {
  state_->timeline->check();
  if (detail::ICapture* const capture = detail::capture_of(*state_->timeline)) [[unlikely]]
    return capture->add_wait(event);
  state_->timeline->wait(*detail::Handles::state(event), detail::Need::kData);
}

void Stream::synchronize() const {
  detail::refuse_if_captured(*state_->timeline, "Stream::synchronize");
  const detail::SafeToInterrupt safe;
  state_->timeline->synchronize();
}

void* Stream::find_attached(const void* key,
                            const std::function<std::shared_ptr<void>()>& make) const {
  return state_->attachments.get(key, make);
}

}  // namespace ferry
