#include "ferry/backends/opencl/detail/queue.h"

#include "ferry/backends/opencl/detail/gates.h"

namespace ferry::opencl::detail {

class Queue::Marker final : public ITimedEvent {
 public:
  explicit Marker(const Queue& queue) : context_(queue.context_) {
    _cl_event* event = nullptr;
    check(cl().clEnqueueMarkerWithWaitList(queue.handle_.get(), 0, nullptr, &event),
          "clEnqueueMarkerWithWaitList");
    handle_.reset(event);
    // Until it is flushed, the work need not start, and other queues must not wait for it.
    check(cl().clFlush(queue.handle_.get()), "clFlush");
  }

  bool query() override {
    refuse_forked_child();
    const int status = detail::query<int>(cl().clGetEventInfo, handle(), kEventStatus);
    if (status < 0) throw Error(ErrorCode::kDevice, error_from(status, "enqueued work").what());
    return status == kComplete;
  }

  void synchronize() override {
    refuse_forked_child();
    _cl_event* const event = handle();
    const int status = cl().clWaitForEvents(1, &event);
    if (status == kEarlierFailure) query();
    check(status, "clWaitForEvents");
  }

  double seconds_since(ITimedEvent& earlier) override {
    return static_cast<double>(end() - static_cast<Marker&>(earlier).end()) / 1e9;
  }

  _cl_event* handle() const noexcept { return handle_.get(); }
  const _cl_context* context() const noexcept { return context_; }

 private:
  std::int64_t end() const {
    return detail::query<std::int64_t>(cl().clGetEventProfilingInfo, handle(), kCommandEnd);
  }

  const _cl_context* context_;
  Owned<_cl_event> handle_{nullptr, release_event};
};

Queue::Queue(_cl_context* context, const Found& found)
    : context_(context),
      has_clock_(found.has_clock),
      handle_(create("clCreateCommandQueue", cl().clCreateCommandQueue, context, found.device,
                     kProfiling),
              release_queue) {
  if (found.may_compile_late) exit_watch_.emplace(handle_.get());
}

std::shared_ptr<ITimedEvent> Queue::record_timed() { return std::make_shared<Marker>(*this); }

bool Queue::wait(const std::shared_ptr<IEvent>& event) {
  const auto* marker = dynamic_cast<const Marker*>(event.get());
  if (!marker || marker->context() != context_) return false;
  hold_until(marker->handle());
  return true;
}

std::shared_ptr<void> Queue::close_gate() {
  const std::shared_ptr<_cl_event> gate = new_gate(context_);
  hold_until(gate.get());
  return gate;
}

void Queue::hold_until(_cl_event* event) {
  check(cl().clEnqueueBarrierWithWaitList(handle_.get(), 1, &event, nullptr),
        "clEnqueueBarrierWithWaitList");
}

void* Queue::extension(const boost::typeindex::type_index& type) {
  return has_clock_ ? offer<IGates, ITiming, IStreamCheck>(this, type)
                    : offer<IGates, IStreamCheck>(this, type);
}

}  // namespace ferry::opencl::detail
