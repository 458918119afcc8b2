// CUDA contexts, and making one current.
#pragma once

#include <cstdint>
#include <functional>

#include "ferry/backends/cuda/device_info.h"
#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::cuda {

/// The first card, in the primary context that the CUDA runtime also uses. Made on first use.
/// Throws `kNoDevice`, with the same reason each time.
FERRY_API Device shared();

/// The CUDA side of a `Device`. Cheap to copy. Equal when the `CUcontext` is the same.
class FERRY_API Context {
 public:
  /// Throws `kInvalidArgument` if `device` is another backend's.
  explicit Context(const Device& device);

  /// The device for your own context; for a primary one, that is `open("cuda:N")`. A borrowed
  /// context must outlive its device, streams, kernels and the tensors with a copy there.
  /// Throws `kInvalidArgument`, leaving it yours, for a null context, or a request to own one that
  /// is primary or already borrowed.
  static Context wrap(CUctx_st* context, Ownership ownership);

  const Device& device() const noexcept { return device_; }
  const Hardware& hardware() const noexcept { return device_.hardware(); }
  const DeviceInfo& info() const;
  /// The driver's, which is never used again in the process.
  std::uint64_t id() const noexcept { return id_; }
  /// The `CUcontext`.
  CUctx_st* native() const;

  /// Blocks until all work in the context has ended, on your own streams too. Throws its failure.
  /// CUDA forbids this while any stream of the context is being captured, and that capture then
  /// fails. `Device::synchronize` is safe then.
  void synchronize() const;

  bool operator==(const Context& other) const noexcept { return id_ == other.id_; }

 private:
  Device device_;
  std::uint64_t id_;
};

/// Makes a context current on this thread, and restores the last when it ends. Ferry itself needs
/// none: this is for your own calls to the driver, the runtime and NVIDIA's libraries.
class FERRY_API ContextGuard {
 public:
  explicit ContextGuard(const Context& context);
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  Context context_;
};

/// A `ContextGuard` for calls that may allocate, as NVIDIA's libraries do at their first use. Under
/// it they do not spoil a graph that another thread is capturing with
/// `cudaStreamCaptureModeGlobal`.
class FERRY_API RelaxedContextGuard {
 public:
  explicit RelaxedContextGuard(const Context& context);
  ~RelaxedContextGuard();
  RelaxedContextGuard(const RelaxedContextGuard&) = delete;
  RelaxedContextGuard& operator=(const RelaxedContextGuard&) = delete;

 private:
  ContextGuard current_;
  int mode_;
};

}  // namespace ferry::cuda

template <>
struct std::hash<ferry::cuda::Context> {
  std::size_t operator()(const ferry::cuda::Context& context) const noexcept {
    return std::hash<std::uint64_t>()(context.id());
  }
};
