// One CUDA context, with what Ferry has made in it and the fault that ended it, if any.
#pragma once

#include <array>
#include <atomic>
#include <boost/container/static_vector.hpp>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/backends/cuda/detail/lazy_handle.h"

namespace ferry::cuda::detail {

class ContextState;

/// For its lifetime, this thread may allocate, free and wait although the program is capturing a
/// graph on some other stream. The driver would otherwise refuse that, and spoil the capture.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& api) noexcept : api_(api) { exchange(); }
  ~RelaxedCapture() { exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  void exchange() noexcept { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

  const Driver& api_;
  int mode_ = kCaptureRelaxed;
};

/// Makes a context current for a scope, and restores the caller's. It also relaxes the capture
/// mode, always, because the driver does not list the calls that need it.
class Current {
 public:
  explicit Current(CUctx_st* context) : api_(driver()), relaxed_(api_) {
    CUctx_st* before = nullptr;
    check(api_.cuCtxGetCurrent(&before), "cuCtxGetCurrent");
    if (before == context) return;
    check(api_.cuCtxPushCurrent(context), "cuCtxPushCurrent");
    pushed_ = true;
  }
  /// Throws if the context has been reset, so that no handle from before reaches the driver.
  explicit Current(ContextState& context);
  ~Current() {
    CUctx_st* popped = nullptr;
    if (pushed_) api_.cuCtxPopCurrent(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

  const Driver* operator->() const noexcept { return &api_; }

 private:
  const Driver& api_;
  const RelaxedCapture relaxed_;
  bool pushed_ = false;
};

class ContextState {
 public:
  enum class Kind { kPrimary, kOwned, kBorrowed };

  /// Retained for the rest of the process.
  static CUctx_st* primary(int ordinal);

  static std::uint64_t id_of(CUctx_st* handle);
  /// Whether `cudaDeviceReset` has destroyed the primary context that had this id, with all that it
  /// held. The handle stays, and may come back to life with a new id.
  static bool was_reset(CUctx_st* primary, std::uint64_t id) noexcept {
    const Driver* const api = usable_driver.load(std::memory_order_acquire);
    if (!api) return false;
    unsigned long long now = 0;
    const Result result = api->cuCtxGetId(primary, &now);
    return result == kSuccess ? now != id : result == kContextDestroyed;
  }

  ContextState(CUctx_st* handle, int ordinal, Kind kind)
      : handle_(handle), id_(id_of(handle)), ordinal_(ordinal), kind_(kind) {}

  CUctx_st* handle() const noexcept { return handle_; }
  std::uint64_t id() const noexcept { return id_; }
  int ordinal() const noexcept { return ordinal_; }
  Kind kind() const noexcept { return kind_; }

  /// Throws unless `result` is success. After a fault, what it throws is the first one.
  void check(Result result, const char* call) {
    if (result != kSuccess) fail(result, call);
  }
  /// Throws if the program has reset the context. The driver gives no notice, so this asks it.
  void check_not_reset() {
    if (kind_ == Kind::kPrimary && was_reset(handle_, id_)) fail_after_reset();
  }
  /// Throws if a fault or a reset has been seen, or this is a forked child. Calls no driver.
  void check_alive() const {
    if (fault_.load(std::memory_order_relaxed) != kSuccess || forked()) throw_dead();
  }

  /// Events are recycled: recording one again does not disturb earlier waits for it.
  CUevent_st* take_event();
  void return_event(CUevent_st* event) noexcept;
  /// Whether it has completed. Throws the context's fault.
  bool wait_event(CUevent_st* event, bool block);

  /// An idle stream from the pool, or null. The context must be current.
  CUstream_st* take_stream();
  /// Whether the pool had room for it.
  bool return_stream(CUstream_st* stream) noexcept;

  /// Runs `action(driver)` in the context, unless that is gone or out of reach. For destructors.
  template <class Action>
  void clean_up(Action action) noexcept {
    try {
      const std::shared_lock open(closing_);
      if (closed_) return;
      const Current current(*this);
      action(driver());
    } catch (...) {  // Ignored: the driver has shut down, or this is a forked child.
    }
  }

  /// Destroys what Ferry made, and the context if it is owned. Nothing touches it afterwards.
  void close() noexcept;

  HandlePool cublas;
  HandlePool cudnn;
  LazyHandle cutensor;
  LazyHandle scatter_kernel;
  /// By the numbers in box_kernels.h.
  std::array<LazyHandle, 6> box_kernels;

 private:
  [[noreturn]] void fail(Result result, const char* call);
  [[noreturn]] void fail_after_reset();
  [[noreturn]] void throw_dead() const;

  CUctx_st* const handle_;
  const std::uint64_t id_;
  const int ordinal_;
  const Kind kind_;
  std::atomic<Result> fault_{kSuccess};

  std::shared_mutex closing_;
  bool closed_ = false;

  std::mutex mutex_;
  std::vector<CUevent_st*> events_;
  std::vector<CUevent_st*> idle_events_;
  boost::container::static_vector<CUstream_st*, 32> pooled_streams_;
};

}  // namespace ferry::cuda::detail
