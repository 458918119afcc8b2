#include "ferry/backends/cuda/detail/context_state.h"

#include <algorithm>
#include <map>
#include <thread>

#include "ferry/backends/native/threads.h"

namespace ferry::cuda::detail {
namespace {

// The driver spins while it waits. A process with fewer cores than this, such as a rank that its
// launcher has bound to one, would keep that core from the thread that the card is waiting for.
constexpr int kCoresToSpinOn = 4;

bool is_fault(Result result) { return std::ranges::find(kFaults, result) != kFaults.end(); }

CUctx_st* checked_handle(ContextState& context) {
  context.check_not_reset();
  return context.handle();
}

}  // namespace

Current::Current(ContextState& context) : Current(checked_handle(context)) {}

CUctx_st* ContextState::primary(int ordinal) {
  const Driver& api = driver();
  static std::mutex& mutex = *new std::mutex;
  static auto& retained = *new std::map<int, CUctx_st*>;
  const std::lock_guard lock(mutex);
  CUctx_st*& context = retained[ordinal];
  unsigned long long id = 0;
  if (!context || api.cuCtxGetId(context, &id) == kContextDestroyed) {
    const RelaxedCapture relaxed(api);
    detail::check(api.cuDevicePrimaryCtxRetain(&context, ordinal), "cuDevicePrimaryCtxRetain");
  }
  return context;
}

std::uint64_t ContextState::id_of(CUctx_st* handle) {
  unsigned long long id = 0;
  detail::check(driver().cuCtxGetId(handle, &id), "cuCtxGetId");
  return id;
}

void ContextState::fail(Result result, const char* call) {
  Result none = kSuccess;
  if (is_fault(result)) fault_.compare_exchange_strong(none, result);
  const Result fault = fault_.load();
  throw error_from(fault != kSuccess ? fault : result, call);
}

void ContextState::fail_after_reset() {
  Result none = kSuccess;
  fault_.compare_exchange_strong(none, kContextDestroyed);
  throw_dead();
}

void ContextState::throw_dead() const {
  driver();
  if (fault_.load() == kContextDestroyed) {
    throw Error(
        ErrorCode::kDevice,
        "the CUDA context was destroyed, as by cudaDeviceReset, with all that Ferry had there");
  }
  throw error_from(fault_.load(), "an earlier fault ended this CUDA context");
}

CUevent_st* ContextState::take_event() {
  const std::lock_guard lock(mutex_);
  if (idle_events_.empty()) {
    // Room for every event to come back, so that returning one cannot fail.
    if (events_.size() == events_.capacity()) events_.reserve(2 * events_.size() + 16);
    idle_events_.reserve(events_.capacity());
    CUevent_st* event = nullptr;
    check(driver().cuEventCreate(&event, kEventDisableTiming), "cuEventCreate");
    return events_.emplace_back(event);
  }
  CUevent_st* event = idle_events_.back();
  idle_events_.pop_back();
  return event;
}

void ContextState::return_event(CUevent_st* event) noexcept {
  if (forked()) return;
  const std::lock_guard lock(mutex_);
  idle_events_.push_back(event);
}

bool ContextState::wait_event(CUevent_st* event, bool block) {
  std::shared_lock open(closing_, std::defer_lock);
  if (kind_ != Kind::kPrimary) {
    open.lock();
    if (closed_) {  // Which it is only after all of its work has ended.
      check_alive();
      return true;
    }
  }
  const Current api(*this);
  const bool spins = block && native::thread_count() >= kCoresToSpinOn;
  Result result = spins ? api->cuEventSynchronize(event) : api->cuEventQuery(event);
  for (; block && result == kNotReady; result = api->cuEventQuery(event)) std::this_thread::yield();
  if (result == kNotReady) return false;
  check(result, spins ? "cuEventSynchronize" : "cuEventQuery");
  return true;
}

CUstream_st* ContextState::take_stream() {
  const Driver& api = driver();
  const std::lock_guard lock(mutex_);
  const auto idle = std::ranges::find(pooled_streams_, kSuccess, api.cuStreamQuery);
  if (idle == pooled_streams_.end()) return nullptr;
  CUstream_st* const stream = *idle;
  pooled_streams_.erase(idle);
  return stream;
}

bool ContextState::return_stream(CUstream_st* stream) noexcept {
  if (forked()) return false;
  const std::lock_guard lock(mutex_);
  if (pooled_streams_.size() == pooled_streams_.capacity()) return false;
  pooled_streams_.push_back(stream);
  return true;
}

void ContextState::close() noexcept {
  if (forked()) return;
  const std::unique_lock closing(closing_);
  closed_ = true;
  try {
    {
      const Current api(*this);
      for (CUevent_st* event : events_) api->cuEventDestroy(event);
      for (CUstream_st* stream : pooled_streams_) api->cuStreamDestroy(stream);
      cublas.reset();
      cudnn.reset();
      cutensor.reset();
      scatter_kernel.reset();
      for (LazyHandle& kernel : box_kernels) kernel.reset();
    }
    const RelaxedCapture relaxed(driver());
    if (kind_ == Kind::kOwned) driver().cuCtxDestroy(handle_);
  } catch (...) {  // Ignored: the driver has shut down.
  }
}

}  // namespace ferry::cuda::detail
