// User events that hold up a queue, and releasing objects around them.
//
// OpenCL leaves it undefined to release anything but an event while a command waits for a user
// event that has not been set. So whatever Ferry releases while a gate is closed is kept back until
// all gates are open. Gates may overlap without end, so there is a limit to what is kept back:
// beyond it an object is released at once, which NVIDIA's driver, PoCL and Rusticl all bear.
#pragma once

#include <memory>

#include "ferry/backends/opencl/detail/loader.h"

namespace ferry::opencl::detail {

/// A user event that is set when its last handle goes.
std::shared_ptr<_cl_event> new_gate(_cl_context* context);

// Deleters for `Owned`. In a forked child they do nothing: the driver's locks may be held for ever.
int release_event(_cl_event* event) noexcept;
int release_queue(_cl_command_queue* queue) noexcept;
int release_kernel(_cl_kernel* kernel) noexcept;
int release_program(_cl_program* program) noexcept;

struct Buffer {
  _cl_mem* handle;
  std::size_t bytes;
  /// Null if the buffer must not be used again.
  const _cl_context* reusable_in = nullptr;
  /// The host's memory behind it, if any, which is held until the buffer has been released.
  std::shared_ptr<void> pages = nullptr;
};

/// `device_bytes` is the size of the device's memory, of which a quarter may be kept back.
void release_buffer(Buffer buffer, std::uint64_t device_bytes) noexcept;
/// Hands over a buffer that is being kept back, or null if none has this size.
_cl_mem* reuse_buffer(const _cl_context* context, std::size_t bytes);
/// The last resort of a full device. Returns whether there was anything to release.
bool release_kept_buffers(const _cl_context* context);

}  // namespace ferry::opencl::detail
