#include "ferry/framework/hardware.h"

namespace ferry {

const char* to_string(HardwareType type) noexcept {
  switch (type) {
    case HardwareType::kSimulated:
      return "simulated";
    case HardwareType::kCpu:
      return "CPU";
    case HardwareType::kAccelerator:
      return "accelerator";
    case HardwareType::kGpu:
      return "GPU";
  }
  return "unknown";
}

std::string Hardware::device_name() const { return backend + ":" + std::to_string(id); }

}  // namespace ferry
