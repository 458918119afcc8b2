// What the driver says about a card.
#pragma once

#include <cstdint>
#include <string>

#include "ferry/framework/api.h"

namespace ferry::cuda {

struct FERRY_API DeviceInfo {
  int ordinal = 0;
  std::string name;
  int capability_major = 0;
  int capability_minor = 0;
  std::uint64_t memory_bytes = 0;
  int multiprocessors = 0;
  int driver_version = 0;  // 13000 for CUDA 13.0.

  /// Such as "sm_90".
  std::string arch() const;
};

/// Makes no context. Throws `kNoDevice` with the reason if there is no such card.
FERRY_API DeviceInfo device_info(int ordinal = 0);

}  // namespace ferry::cuda
