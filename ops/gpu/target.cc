#include "ferry/ops/gpu/target.h"

#include <algorithm>
#include <bit>

#include "ferry/backends/cuda/detail/early_start.h"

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

Target Target::of(const Device& device) {
  const Hardware& hardware = device.hardware();
  const bool is_cuda = std::string_view(hardware.backend) == "cuda";
  const bool is_nvidia =
      is_cuda || hardware.name.starts_with("NVIDIA") || hardware.name.starts_with("Tesla");
  // Mesa's llvmpipe runs a block's threads as the lanes of a vector, as a GPU does.
  const bool is_llvmpipe = hardware.name.starts_with("llvmpipe");
  Target target{is_cuda, is_nvidia, hardware.type == HardwareType::kCpu && !is_llvmpipe,
                std::max(hardware.compute_units, 1),
                is_cuda     ? 1024
                : is_nvidia ? 256
                            : most_threads_on_opencl(device)};
  if (is_llvmpipe) target.longest_walk = 2048;
  return target;
}

std::string Target::prelude() const {
  return (is_nvidia ? "#define NVIDIA\n" : "") + std::string(kPrelude);
}

std::vector<std::string> Target::options() const {
  if (is_cuda) return {"--fmad=false", cuda::detail::early_start_option()};
  if (is_nvidia) return {"-cl-fp32-correctly-rounded-divide-sqrt"};
  return {};
}

bool has_doubles(const Device& device) {
  return std::string_view(device.hardware().backend) == "cuda" ||
         opencl::Context(device).has_doubles();
}

}  // namespace ferry::ops::gpu
