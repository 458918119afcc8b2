// What is known about a device before it is opened.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ferry/framework/api.h"

namespace ferry {

/// In rising order of preference for `open("auto")`, which picks nothing below the CPU.
enum class HardwareType { kStorage, kSimulated, kCpu, kAccelerator, kGpu };

FERRY_API const char* to_string(HardwareType type) noexcept;

struct FERRY_API Hardware {
  std::string backend;  // "cuda"
  int id = 0;           // The index within the backend.
  std::string name;     // "NVIDIA H100 80GB HBM3"
  HardwareType type = HardwareType::kCpu;
  int compute_units = 0;
  std::uint64_t memory_bytes = 0;        // Zero when unknown.
  std::uint64_t largest_allocation = 0;  // Zero when only the memory limits it.

  /// The name that `open` takes, such as "cuda:0".
  std::string device_name() const;

  bool operator==(const Hardware&) const = default;
};

/// A size such as "150000" or "256M"; K, M and G are powers of 1024. Throws `kInvalidArgument`.
FERRY_API std::uint64_t parse_bytes(std::string_view text);

namespace detail {
/// Whether an environment variable's value is "0", "false", "no" or "off", in any case.
FERRY_API bool means_off(std::string_view value) noexcept;
}  // namespace detail

}  // namespace ferry
