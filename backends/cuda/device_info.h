// What the driver says about a card.
#pragma once

#include <cstdint>
#include <string>

#include "ferry/framework/api.h"

namespace ferry::cuda {

/// What the driver says about a card.
struct FERRY_API DeviceInfo {
  int ordinal = 0;                 ///< The N of `cuda:N`.
  std::string name;                ///< The card's model.
  int capability_major = 0;        ///< The 9 of compute capability 9.0.
  int capability_minor = 0;        ///< The 0 of compute capability 9.0.
  std::uint64_t memory_bytes = 0;  ///< The size of the card's memory.
  int multiprocessors = 0;         ///< How many streaming multiprocessors it has.
  int driver_version = 0;          ///< Such as 13000 for CUDA 13.0.

  /// The architecture as compilers name it, such as "sm_90". Neither throws nor blocks.
  std::string arch() const;
};

/// Describes a card without making a context on it. Blocks only to load the driver at its first
/// use. Throws `kNoDevice` with the reason if there is no such card.
FERRY_API DeviceInfo device_info(int ordinal = 0);

}  // namespace ferry::cuda
