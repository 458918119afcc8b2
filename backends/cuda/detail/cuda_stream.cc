#include "ferry/backends/cuda/detail/cuda_stream.h"

#include "ferry/backends/cuda/detail/cuda_event.h"
#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {

std::unique_ptr<CudaStream> CudaStream::create(std::shared_ptr<ContextState> context,
                                               int priority) {
  context->check_alive();
  auto stream = std::make_unique<CudaStream>(std::move(context), nullptr, Origin::kFerrys);
  stream->create_handle(priority);
  return stream;
}

std::unique_ptr<CudaStream> CudaStream::from_pool(std::shared_ptr<ContextState> context) {
  context->check_alive();
  const Current current(*context);
  auto stream = std::make_unique<CudaStream>(std::move(context), nullptr, Origin::kPool);
  stream->handle_ = stream->context_->take_stream();
  if (!stream->handle_) stream->create_handle(0);
  return stream;
}

void CudaStream::create_handle(int priority) {
  context_->check(
      Current(*context_)->cuStreamCreateWithPriority(&handle_, kStreamNonBlocking, priority),
      "cuStreamCreateWithPriority");
}

CudaStream::~CudaStream() {
  if (!owned_ || !handle_ || (origin_ == Origin::kPool && context_->return_stream(handle_))) return;
  context_->clean_up([&](const Driver& api) { api.cuStreamDestroy(handle_); });
}

CudaStream& CudaStream::of(const Stream& stream) {
  IStream& backend = backend_of(stream);
  if (typeid(backend) != typeid(CudaStream)) {
    throw Error(ErrorCode::kInvalidArgument,
                "a CUDA stream is needed, and this one is on " + stream.device().name());
  }
  return static_cast<CudaStream&>(backend);
}

std::shared_ptr<IEvent> CudaStream::record() {
  if (capture.is_on() && capture.is_this_threads()) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot wait for a stream while a capture has an access open on it");
  }
  if (events_.empty() || events_[oldest_].use_count() > 1) {
    const Current current(*context_);
    events_.insert(events_.begin() + oldest_, std::make_shared<CudaEvent>(*context_));
  }
  const std::shared_ptr<IEvent>& event = events_[oldest_];
  if (++oldest_ == events_.size()) oldest_ = 0;
  CUevent_st* const raw = static_cast<CudaEvent&>(*event).handle();
  context_->check(submit([&](const Driver& api) { return api.cuEventRecord(raw, handle_); }),
                  "cuEventRecord");
  return event;
}

std::shared_ptr<ITimedEvent> CudaStream::record_timed() {
  const Current api(*context_);
  auto event = std::make_shared<TimedEvent>(context_);
  context_->check(api->cuEventRecord(event->handle(), Submission(*this).handle()), "cuEventRecord");
  return event;
}

bool CudaStream::wait(const std::shared_ptr<IEvent>& event) {
  // The driver would wait for another context's event, but not pass on that context's fault.
  const IEvent& any = *event;
  if (typeid(any) != typeid(CudaEvent)) return false;
  const auto& own = static_cast<const CudaEvent&>(any);
  if (own.context() != context_.get()) return false;
  context_->check(
      submit([&](const Driver& api) { return api.cuStreamWaitEvent(handle_, own.handle(), 0); }),
      "cuStreamWaitEvent");
  return true;
}

void CudaStream::synchronize() {
  const Current api(*context_);
  context_->check(api->cuStreamSynchronize(handle_), "cuStreamSynchronize");
}

std::shared_ptr<void> CudaStream::close_gate() {
  return detail::close_gate(*context_, Submission(*this).handle());
}

void CudaStream::check_usable() {
  context_->check_alive();
  if (capture.is_on() && capture.is_this_threads()) return;
  if (!exposed_.load(std::memory_order_relaxed)) return;
  context_->check_not_reset();
  if (!driver_is_capturing()) return;
  // Another thread's `Graph::capture` may have begun just now. Wait for it, and ask again while no
  // such capture can begin. Doing that the first time would slow every launch.
  const Submission submission(*this);
  if (driver_is_capturing()) {
    throw Error(ErrorCode::kUnsupported,
                "the stream is being captured into a CUDA graph, whose replays Ferry cannot track; "
                "use ferry::Graph");
  }
}

bool CudaStream::driver_is_capturing() const {
  int status = 0;
  // Only the null stream needs a context to say which stream it is.
  const Result result = handle_ ? driver().cuStreamIsCapturing(handle_, &status)
                                : Current(*context_)->cuStreamIsCapturing(handle_, &status);
  if (status != 0 || result == kCaptureImplicit) return true;
  context_->check(result, "cuStreamIsCapturing");
  return false;
}

// This is on the hot path, so it calls the driver as little as it can. Only a wrapped stream is
// likely to be captured by the program, so only that gets the full check. For a stream that Ferry
// made, look for a reset only if the program has its handle, and so could launch a kernel with the
// access's pointer.
void CudaStream::check_access() {
  if (origin_ == Origin::kCallers || capture.is_on()) return check_usable();
  context_->check_alive();
  if (exposed_.load(std::memory_order_relaxed)) context_->check_not_reset();
}

void* CudaStream::extension(const boost::typeindex::type_index& type) {
  if (type == boost::typeindex::type_id<ICapturing>()) return static_cast<ICapturing*>(&capture);
  return offer<IGates, IStreamCheck, ITiming>(this, type);
}

}  // namespace ferry::cuda::detail
