#include "ferry/backends/cuda/detail/cuda_stream.h"

#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {
namespace {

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

}  // namespace

std::unique_ptr<CudaStream> CudaStream::create(std::shared_ptr<ContextState> context,
                                               int priority) {
  context->check_alive();
  CUstream_st* handle = nullptr;
  const Unobtrusive api(context->handle());
  context->check(api->cuStreamCreateWithPriority(&handle, kStreamNonBlocking, priority),
                 "cuStreamCreateWithPriority");
  const auto destroy = [state = context.get()](CUstream_st* stream) {
    state->clean_up([&](const Driver& driver) { driver.cuStreamDestroy(stream); });
  };
  try {
    return std::make_unique<CudaStream>(context, handle, destroy);
  } catch (...) {
    destroy(handle);
    throw;
  }
}

CudaStream::~CudaStream() {
  if (release_) release_(handle_);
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
  const Current api(context_->handle());
  if (events_.empty() || events_[oldest_].use_count() > 1) {
    events_.insert(events_.begin() + oldest_, std::make_shared<CudaEvent>(*context_));
  }
  const std::shared_ptr<IEvent>& event = events_[oldest_];
  if (++oldest_ == events_.size()) oldest_ = 0;
  context_->check(api->cuEventRecord(static_cast<CudaEvent&>(*event).handle(), handle_),
                  "cuEventRecord");
  return event;
}

bool CudaStream::wait(const std::shared_ptr<IEvent>& event) {
  // The driver would wait for another context's event, but not pass on that context's fault.
  const IEvent& any = *event;
  if (typeid(any) != typeid(CudaEvent)) return false;
  const auto& own = static_cast<const CudaEvent&>(any);
  if (own.context() != context_.get()) return false;
  const Current api(context_->handle());
  context_->check(api->cuStreamWaitEvent(handle_, own.handle(), 0), "cuStreamWaitEvent");
  return true;
}

void CudaStream::synchronize() {
  const Unobtrusive api(context_->handle());
  context_->check(api->cuStreamSynchronize(handle_), "cuStreamSynchronize");
}

std::shared_ptr<void> CudaStream::close_gate() { return detail::close_gate(*context_, handle_); }

void CudaStream::check_usable() {
  context_->check_alive();
  if (!exposed_.load(std::memory_order_relaxed)) return;
  int status = 0;
  // Only the null stream needs a context to say which stream it is.
  const Result result = handle_
                            ? driver().cuStreamIsCapturing(handle_, &status)
                            : Current(context_->handle())->cuStreamIsCapturing(handle_, &status);
  if (status != 0 || result == kCaptureImplicit) {
    throw Error(ErrorCode::kUnsupported,
                "the stream is being captured into a CUDA graph, whose replays Ferry cannot track");
  }
  context_->check(result, "cuStreamIsCapturing");
}

// A borrowed stream is the kind that gets captured. On Ferry's own, the hot path asks no driver.
void CudaStream::check_access() { release_ ? context_->check_alive() : check_usable(); }

void* CudaStream::extension(const boost::typeindex::type_index& type) {
  return offer<IGates, IStreamCheck>(this, type);
}

}  // namespace ferry::cuda::detail
