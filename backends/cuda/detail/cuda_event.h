// A `CUevent` as a Ferry event.
#pragma once

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

class CudaEvent final : public IEvent {
 public:
  explicit CudaEvent(ContextState& context) : context_(context), handle_(context.take_event()) {}
  ~CudaEvent() override { context_.return_event(handle_); }

  bool query() override { return context_.wait_event(handle_, false); }
  void synchronize() override { context_.wait_event(handle_, true); }

  const ContextState* context() const noexcept { return &context_; }
  CUevent_st* handle() const noexcept { return handle_; }

 private:
  ContextState& context_;
  CUevent_st* const handle_;
};

/// An event with a time. It is a separate class because such an event is slower to record.
class TimedEvent final : public ITimedEvent {
 public:
  /// The context must be current.
  explicit TimedEvent(std::shared_ptr<ContextState> context) : context_(std::move(context)) {
    context_->check(driver().cuEventCreate(&handle_, 0), "cuEventCreate");
  }
  ~TimedEvent() override {
    context_->clean_up([&](const Driver& api) { api.cuEventDestroy(handle_); });
  }

  bool query() override { return context_->wait_event(handle_, false); }
  void synchronize() override { context_->wait_event(handle_, true); }

  double seconds_since(ITimedEvent& earlier) override {
    float milliseconds = 0;
    context_->check(Current(*context_)->cuEventElapsedTime(
                        &milliseconds, static_cast<TimedEvent&>(earlier).handle_, handle_),
                    "cuEventElapsedTime");
    return milliseconds / 1e3;
  }

  CUevent_st* handle() const noexcept { return handle_; }

 private:
  const std::shared_ptr<ContextState> context_;
  CUevent_st* handle_ = nullptr;
};

}  // namespace ferry::cuda::detail
