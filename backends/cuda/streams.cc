#include "ferry/backends/cuda/streams.h"

#include "ferry/backends/cuda/context.h"
#include "ferry/backends/cuda/detail/cuda_device.h"
#include "ferry/backends/cuda/detail/cuda_event.h"
#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/framework/capturing.h"

namespace ferry::cuda {

using detail::CudaDevice;
using detail::CudaStream;

CUstream_st* native(const Stream& stream) { return CudaStream::of(stream).expose(); }

Stream new_stream(const Device& device, int priority) {
  return make_stream(device, CudaStream::create(CudaDevice::of(device).context(), priority));
}

Stream wrap_stream(const Device& device, CUstream_st* stream, Ownership ownership) {
  const auto& context = CudaDevice::of(device).context();
  if (detail::address_of(stream) == detail::kPerThreadStream) {
    throw Error(ErrorCode::kUnsupported,
                "cudaStreamPerThread names another stream on each thread, and Ferry uses a stream "
                "from several");
  }
  if (detail::address_of(stream) == detail::kLegacyStream) stream = nullptr;
  auto wrapped = std::make_unique<CudaStream>(context, stream, CudaStream::Origin::kCallers);
  CudaStream& backend = *wrapped;
  backend.check_usable();
  CUctx_st* home = nullptr;
  context->check(detail::Current(*context)->cuStreamGetCtx(stream, &home), "cuStreamGetCtx");
  if (home != context->handle()) {
    throw Error(ErrorCode::kInvalidArgument,
                "the stream is not in the context of " + device.name() + "; see Context::wrap");
  }
  context->check(detail::Current(*context)->cuStreamGetFlags(stream, &backend.flags),
                 "cuStreamGetFlags");
  const Stream handle = make_stream(device, std::move(wrapped));
  if (ownership == Ownership::kOwned && stream) backend.own();
  return handle;
}

void wait_for_context(const Stream& stream) {
  CudaStream& backend = CudaStream::of(stream);
  ferry::detail::refuse_if_captured(stream, "cuda::wait_for_context");
  check_usable(stream);
  detail::ContextState& context = backend.context();
  const detail::Current api(context);
  if (!api->cuCtxRecordEvent) return context.check(api->cuCtxSynchronize(), "cuCtxSynchronize");
  const auto event = std::make_shared<detail::CudaEvent>(context);
  context.check(api->cuCtxRecordEvent(context.handle(), event->handle()), "cuCtxRecordEvent");
  backend.wait(event);
}

const Stream& LazyStream::get() const {
  const std::lock_guard lock(mutex_);
  if (!stream_) stream_ = new_stream(device_ ? *device_ : shared(), priority_);
  return *stream_;
}

bool LazyStream::made() const {
  const std::lock_guard lock(mutex_);
  return stream_.has_value();
}

PooledStream::PooledStream(const Device& device)
    : Stream(make_stream(device, CudaStream::from_pool(CudaDevice::of(device).context()))) {}

}  // namespace ferry::cuda
