#include "ferry/ops/gpu/target.h"

#include <algorithm>
#include <bit>

namespace ferry::ops::gpu {
namespace {

constexpr char kPrelude[] =
#include "ops/gpu/prelude.cl.inc"
    ;

/// OpenCL gives its limit for each kernel, which for one that does nothing is the device's.
std::int64_t most_threads_on_opencl(const Device& device) {
  const Kernel idle = device.cached_kernel(
      "ferry::ops idle", [&] { return device.compile("__kernel void idle() {}").kernel("idle"); });
  return static_cast<std::int64_t>(
      std::bit_floor(std::clamp<std::size_t>(opencl::largest_block(idle), 1, 256)));
}

}  // namespace

Target::Target(const Device& device) {
  const Hardware& hardware = device.hardware();
  is_cuda = std::string_view(hardware.backend) == "cuda";
  is_nvidia = is_cuda || hardware.name.starts_with("NVIDIA") || hardware.name.starts_with("Tesla");
  // Mesa's llvmpipe runs a block's threads as the lanes of a vector, as a GPU does.
  is_serial = hardware.type == HardwareType::kCpu && !hardware.name.starts_with("llvmpipe");
  units = std::max(hardware.compute_units, 1);
  most_threads = is_cuda ? 1024 : is_nvidia ? 256 : most_threads_on_opencl(device);
}

Kernel compile(const Device& device, const std::string& source, const char* name) {
  const Target target(device);
  std::vector<std::string> options;
  if (target.is_cuda) {
    options.emplace_back("--fmad=false");
  } else if (target.is_nvidia) {
    options.emplace_back("-cl-fp32-correctly-rounded-divide-sqrt");
  }
  const std::string first = target.is_nvidia ? "#define NVIDIA\n" : "";
  return device.compile(first + kPrelude + source, options).kernel(name);
}

}  // namespace ferry::ops::gpu
