#include "ferry/backends/cuda/context.h"

#include "ferry/backends/cuda/detail/cuda_device.h"

namespace ferry::cuda {

using detail::CudaDevice;

Context::Context(const Device& device) : device_(device) { CudaDevice::of(device); }

const DeviceInfo& Context::info() const { return CudaDevice::of(device_).info(); }

CUctx_st* Context::native() const { return CudaDevice::of(device_).context()->handle(); }

ContextGuard::ContextGuard(const Context& context) : context_(context) {
  detail::check(detail::driver().cuCtxPushCurrent(context.native()), "cuCtxPushCurrent");
}

ContextGuard::~ContextGuard() {
  CUctx_st* popped = nullptr;
  if (!detail::forked()) detail::driver().cuCtxPopCurrent(&popped);
}

}  // namespace ferry::cuda
