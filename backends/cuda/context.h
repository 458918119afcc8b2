// CUDA contexts, and making one current.
#pragma once

#include "ferry/backends/cuda/device_info.h"
#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::cuda {

/// The CUDA side of a `Device`. Cheap to copy.
class FERRY_API Context {
 public:
  /// Throws `kInvalidArgument` if `device` is another backend's.
  explicit Context(const Device& device);

  const Device& device() const noexcept { return device_; }
  const DeviceInfo& info() const;
  /// The `CUcontext`.
  CUctx_st* native() const;

 private:
  Device device_;
};

/// Makes a context current on this thread, and restores the last when it ends. Ferry itself needs
/// none: this is for your own driver calls.
class FERRY_API ContextGuard {
 public:
  explicit ContextGuard(const Context& context);
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  Context context_;
};

}  // namespace ferry::cuda
