#include "benchmarks/devices.h"

#include <algorithm>

namespace compare {

std::optional<ferry::Device> opencl_for(const ferry::Device& device) {
  if (device.hardware().backend == "opencl") return device;
  for (const ferry::BackendInfo& backend : ferry::backends()) {
    if (backend.name != "opencl" || backend.hardware.empty()) continue;
    const auto same =
        std::ranges::find(backend.hardware, device.hardware().name, &ferry::Hardware::name);
    return ferry::open(
        (same == backend.hardware.end() ? backend.hardware[0] : *same).device_name());
  }
  return std::nullopt;
}

}  // namespace compare
