#include "ferry/backends/cuda/device_info.h"

#include <array>

#include "ferry/backends/cuda/detail/driver.h"

namespace ferry::cuda {

std::string DeviceInfo::arch() const {
  return "sm_" + std::to_string(capability_major) + std::to_string(capability_minor);
}

DeviceInfo device_info(int ordinal) {
  const int count = detail::device_count();
  if (ordinal < 0 || ordinal >= count) {
    throw Error(ErrorCode::kNoDevice, "there is no GPU " + std::to_string(ordinal) +
                                          ": the CUDA driver found " + std::to_string(count));
  }
  const detail::Driver& api = detail::driver();
  std::array<char, 256> name{};
  std::size_t memory = 0;
  detail::check(api.cuDeviceGetName(name.data(), name.size() - 1, ordinal), "cuDeviceGetName");
  detail::check(api.cuDeviceTotalMem(&memory, ordinal), "cuDeviceTotalMem");
  return {ordinal,
          name.data(),
          detail::attribute(ordinal, detail::kCapabilityMajor),
          detail::attribute(ordinal, detail::kCapabilityMinor),
          memory,
          detail::attribute(ordinal, detail::kMultiprocessors),
          api.version};
}

}  // namespace ferry::cuda
