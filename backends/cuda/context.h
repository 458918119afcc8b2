// CUDA contexts, and making one current.
#pragma once

#include <cstdint>
#include <functional>

#include "ferry/backends/cuda/device_info.h"
#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::cuda {

/// The first card, in the primary context that the CUDA runtime also uses: the same device as
/// `open("cuda:0")`. The first call blocks while the driver starts. If there is no usable card,
/// every call throws `kNoDevice` with the same reason.
FERRY_API Device shared();

/// The CUDA context of a `Device`. Cheap to copy. Of its members, only `synchronize` waits for the
/// card.
class FERRY_API Context {
 public:
  /// Throws `kInvalidArgument` if `device` is not a CUDA device.
  explicit Context(const Device& device);

  /// Makes a Ferry device for a context of your own. Wrapping a context again gives the same
  /// device, and wrapping a primary context gives `open("cuda:N")`. A borrowed context must outlive
  /// its device, streams, kernels and the tensors that have a copy there.
  ///
  /// Throws `kInvalidArgument` for a null context, or for `kOwned` with a context that is primary
  /// or already borrowed. Throws `kNoDevice` if the driver is missing or the card is too old. After
  /// any of these errors, the context is still yours.
  static Context wrap(CUctx_st* context, Ownership ownership);

  /// The device for this context.
  const Device& device() const noexcept { return device_; }
  /// The same as `device().hardware()`.
  const Hardware& hardware() const noexcept { return device_.hardware(); }
  /// What the driver says about the card. Does not throw.
  const DeviceInfo& info() const;
  /// The driver's id for the context. No other context of the process ever has the same id.
  std::uint64_t id() const noexcept { return id_; }
  /// The `CUcontext`. Does not throw.
  CUctx_st* native() const;

  /// Blocks until all work in the context has ended, including the work on your own streams. Throws
  /// that work's failure, and whatever `Device::synchronize` throws.
  ///
  /// CUDA forbids this call while any stream of the context is being captured, and that capture
  /// then fails. `Device::synchronize` does not have this problem.
  void synchronize() const;

  /// Whether both refer to the same `CUcontext`.
  bool operator==(const Context& other) const noexcept { return id_ == other.id_; }

 private:
  Device device_;
  std::uint64_t id_;
};

/// Makes a context current on this thread for a scope. Use it for your own calls to the driver, the
/// runtime and NVIDIA's libraries; calls to Ferry do not need it.
class FERRY_API ContextGuard {
 public:
  /// Makes `context` current. Does not block. Throws `kDevice` if `cudaDeviceReset` has destroyed
  /// the context.
  explicit ContextGuard(const Context& context);
  /// Restores the context that was current before.
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  Context context_;
};

/// A `ContextGuard` that also puts this thread in `cudaStreamCaptureModeRelaxed`.
///
/// Use it for calls that may allocate, as NVIDIA's libraries do at their first use. Without it,
/// such a call invalidates a capture that another thread has begun with
/// `cudaStreamCaptureModeGlobal`.
class FERRY_API RelaxedContextGuard {
 public:
  /// Makes `context` current and relaxes the capture mode. Does not block. Throws as `ContextGuard`
  /// does.
  explicit RelaxedContextGuard(const Context& context);
  /// Restores the capture mode and the context.
  ~RelaxedContextGuard();
  RelaxedContextGuard(const RelaxedContextGuard&) = delete;
  RelaxedContextGuard& operator=(const RelaxedContextGuard&) = delete;

 private:
  ContextGuard current_;
  int mode_;
};

}  // namespace ferry::cuda

/// Lets a `Context` be the key of an unordered container.
template <>
struct std::hash<ferry::cuda::Context> {
  /// Hashes `context.id()`.
  std::size_t operator()(const ferry::cuda::Context& context) const noexcept {
    return std::hash<std::uint64_t>()(context.id());
  }
};
