#include "ferry/backends/opencl/detail/found.h"

namespace ferry::opencl::detail {
namespace {

// The vendor's number on the PCI bus. Names will not do: a T4 calls itself "Tesla T4".
constexpr unsigned kNvidia = 0x10DE;

}  // namespace

Found describe(decltype(Loader::clGetDeviceInfo) info, _cl_platform_id* platform,
               _cl_device_id* device, int id) {
  const auto type = query<std::uint64_t>(info, device, kDeviceType);
  const std::string extensions = ' ' + query<std::string>(info, device, kExtensions) + ' ';
  const auto has = [&](const std::string& name) {
    return extensions.find(' ' + name + ' ') != std::string::npos;
  };
  return {.platform = platform,
          .device = device,
          .hardware = {"opencl", id, query<std::string>(info, device, kDeviceName),
                       (type & kTypeGpu) != 0   ? HardwareType::kGpu
                       : (type & kTypeCpu) != 0 ? HardwareType::kCpu
                                                : HardwareType::kAccelerator,
                       query<int>(info, device, kComputeUnits),
                       query<std::uint64_t>(info, device, kMemorySize),
                       query<std::uint64_t>(info, device, kLargestAllocation)},
          .shares_host_memory = query<unsigned>(info, device, kUnifiedMemory) != 0,
          .is_nvidia = query<unsigned>(info, device, kVendor) == kNvidia,
          .has_doubles = has("cl_khr_fp64"),
          .has_clock = query<std::size_t>(info, device, kClockResolution) != 0,
          .may_compile_late = !has("cl_nv_compiler_options")};
}

}  // namespace ferry::opencl::detail
