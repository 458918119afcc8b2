#include "ferry/backends/cuda/context.h"

#include <map>

#include "ferry/backends/cuda/detail/cuda_device.h"
#include "ferry/backends/cuda/detail/toolkit.h"
#include "ferry/framework/registry.h"

namespace ferry::cuda {
namespace {

using detail::check;
using detail::ContextState;
using detail::CudaDevice;

bool is_primary(CUctx_st* context, int ordinal) {
  unsigned flags = 0;
  int active = 0;
  check(detail::driver().cuDevicePrimaryCtxGetState(ordinal, &flags, &active),
        "cuDevicePrimaryCtxGetState");
  return active != 0 && ContextState::primary(ordinal) == context;
}

Device device_for(CUctx_st* context, int ordinal, ContextState::Kind kind) {
  static std::mutex& mutex = *new std::mutex;
  static auto& wrapped = *new std::map<std::uint64_t, WeakDevice>;
  DeviceInfo info = device_info(ordinal);
  detail::require_supported(info);
  const std::uint64_t id = ContextState::id_of(context);

  const std::lock_guard lock(mutex);
  std::erase_if(wrapped, [](const auto& entry) { return entry.second.expired(); });
  WeakDevice& known = wrapped[id];
  if (const std::optional<Device> device = known.lock()) return *device;
  const Device device = make_device(std::make_shared<CudaDevice>(std::move(info), context, kind));
  known = WeakDevice(device);
  return device;
}

}  // namespace

Device shared() {
  detail::driver();
  static const detail::Loaded<Device> first([] { return open("cuda:0"); });
  return first.get();
}

Context::Context(const Device& device)
    : device_(device), id_(CudaDevice::of(device).context()->id()) {}

Context Context::wrap(CUctx_st* context, Ownership ownership) {
  if (!context) throw Error(ErrorCode::kInvalidArgument, "cannot wrap a null CUcontext");
  int ordinal = 0;
  check(detail::Current(context)->cuCtxGetDevice(&ordinal), "cuCtxGetDevice");
  const bool owned = ownership == Ownership::kOwned;
  const Device device =
      is_primary(context, ordinal)
          ? open("cuda:" + std::to_string(ordinal))
          : device_for(context, ordinal,
                       owned ? ContextState::Kind::kOwned : ContextState::Kind::kBorrowed);
  if (owned && CudaDevice::of(device).context()->kind() != ContextState::Kind::kOwned) {
    throw Error(ErrorCode::kInvalidArgument,
                "Ferry cannot own a context that is primary, or that it has borrowed");
  }
  return Context(device);
}

const DeviceInfo& Context::info() const { return CudaDevice::of(device_).info(); }

CUctx_st* Context::native() const { return CudaDevice::of(device_).context()->handle(); }

void Context::synchronize() const {
  device_.synchronize();
  ContextState& state = *CudaDevice::of(device_).context();
  state.check(detail::Current(state)->cuCtxSynchronize(), "cuCtxSynchronize");
}

ContextGuard::ContextGuard(const Context& context) : context_(context) {
  CudaDevice::of(context.device()).context()->check_not_reset();
  check(detail::driver().cuCtxPushCurrent(context.native()), "cuCtxPushCurrent");
}

ContextGuard::~ContextGuard() {
  CUctx_st* popped = nullptr;
  if (!detail::forked()) detail::driver().cuCtxPopCurrent(&popped);
}

RelaxedContextGuard::RelaxedContextGuard(const Context& context)
    : current_(context), mode_(detail::kCaptureRelaxed) {
  detail::driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

RelaxedContextGuard::~RelaxedContextGuard() {
  if (!detail::forked()) detail::driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

}  // namespace ferry::cuda
