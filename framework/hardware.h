// What is known about a device before it is opened.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ferry/framework/api.h"

namespace ferry {

/// The kinds of device, in rising order of preference for `open("auto")`, which picks nothing below
/// the CPU.
enum class HardwareType {
  kStorage,      ///< Holds data and computes nothing, as a file does.
  kSimulated,    ///< A device for tests.
  kCpu,          ///< The host, or another backend's device for its processor.
  kAccelerator,  ///< A processor that is neither a CPU nor a GPU.
  kGpu,          ///< A GPU.
};

/// A word for the type, such as "GPU".
FERRY_API const char* to_string(HardwareType type) noexcept;

/// Describes a device, whether or not it is open. No member throws or blocks.
struct FERRY_API Hardware {
  std::string backend;                     ///< The backend's name, such as "cuda".
  int id = 0;                              ///< The index within the backend.
  std::string name;                        ///< The model, such as "NVIDIA H100 80GB HBM3".
  HardwareType type = HardwareType::kCpu;  ///< The kind of device.
  int compute_units = 0;                   ///< A CPU's cores, or a GPU's multiprocessors.
  std::uint64_t memory_bytes = 0;          ///< The size of its memory. Zero when unknown.
  std::uint64_t largest_allocation = 0;    ///< In bytes. Zero when only the memory limits it.

  /// The name that `open` takes, such as "cuda:0".
  std::string device_name() const;

  /// Compares every field.
  bool operator==(const Hardware&) const = default;
};

/// Reads a size such as "150000" or "256M", where K, M and G are powers of 1024. Throws
/// `kInvalidArgument` for any other text, or a size beyond 64 bits. Does not block.
FERRY_API std::uint64_t parse_bytes(std::string_view text);

namespace detail {
/// Whether an environment variable's value is "0", "false", "no" or "off", in any case.
FERRY_API bool means_off(std::string_view value) noexcept;
}  // namespace detail

}  // namespace ferry
