#include "ferry/framework/hardware.h"

#include <cctype>
#include <charconv>

#include "ferry/framework/error.h"

namespace ferry {

const char* to_string(HardwareType type) noexcept {
  switch (type) {
    case HardwareType::kStorage:
      return "storage";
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

std::uint64_t parse_bytes(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  const std::string_view suffix = text.substr(end - text.data());
  const std::size_t power =
      suffix.size() == 1 ? std::string_view("KMG").find(std::toupper(suffix[0])) + 1 : 0;
  if (error != std::errc() || (power == 0 && !suffix.empty()) || count > UINT64_MAX >> 10 * power) {
    throw Error(ErrorCode::kInvalidArgument,
                "'" + std::string(text) + "' is not a number of bytes, such as 150000 or 256M");
  }
  return count << 10 * power;
}

}  // namespace ferry
