// What Ferry asks the driver about an OpenCL device before it opens it.
#pragma once

#include "ferry/backends/opencl/detail/loader.h"
#include "ferry/framework/hardware.h"

namespace ferry::opencl::detail {

struct Found {
  _cl_platform_id* platform;
  _cl_device_id* device;
  Hardware hardware;
  bool shares_host_memory;
  bool is_nvidia;
  bool has_doubles;
  /// Whether its events have times. Rusticl 22 says zero for all of them.
  bool has_clock;
  /// Whether the driver may compile a kernel after its launch has returned. NVIDIA's own does not.
  bool may_compile_late;
};

/// `info` is `clGetDeviceInfo`, and `id` the number in the device's name.
Found describe(decltype(Loader::clGetDeviceInfo) info, _cl_platform_id* platform,
               _cl_device_id* device, int id);

}  // namespace ferry::opencl::detail
