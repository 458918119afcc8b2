#include "ferry/backends/opencl/opencl.h"

#include "ferry/backends/opencl/detail/cl_device.h"
#include "ferry/backends/opencl/detail/cl_kernel.h"
#include "ferry/backends/opencl/detail/queue.h"

namespace ferry::opencl {
namespace {

const detail::ClDevice& device_of(const Device& device) {
  const auto* found = dynamic_cast<const detail::ClDevice*>(&backend_of(device));
  if (!found) throw Error(ErrorCode::kInvalidArgument, device.name() + " is not an OpenCL device");
  return *found;
}

}  // namespace

Context::Context(const Device& device) : device_(device) { device_of(device); }

_cl_context* Context::native() const { return device_of(device_).context(); }

_cl_device_id* Context::device_id() const { return device_of(device_).found().device; }

_cl_platform_id* Context::platform_id() const { return device_of(device_).found().platform; }

bool Context::has_doubles() const { return device_of(device_).found().has_doubles; }

_cl_command_queue* native(const Stream& stream) {
  device_of(stream.device());
  return detail::Queue::handle_of(backend_of(stream));
}

std::size_t largest_block(const Kernel& kernel) {
  const auto* ours =
      dynamic_cast<const detail::ClKernel*>(&ferry::detail::backend_of_kernel(kernel));
  if (!ours)
    throw Error(ErrorCode::kInvalidArgument, "'" + kernel.name() + "' is not an OpenCL kernel");
  return ours->most_threads();
}

}  // namespace ferry::opencl
