// Letting a kernel in a graph start before the one that it follows has ended, which hides most of
// the gap between small kernels. CUDA calls this programmatic dependent launch.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::cuda::detail {

inline constexpr std::string_view kEarlyStartOption = "-DFERRY_EARLY_READS=";

/// The compiler option for a module whose kernels all run `griddepcontrol.wait` before they touch
/// memory, on cards that have it. Bit `i` of `early_reads` says that argument `i` is read even
/// before that.
inline std::string early_start_option(std::uint64_t early_reads = 0) {
  return std::string(kEarlyStartOption) + std::to_string(early_reads);
}

/// The `early_reads` that `early_start_option` put in `options`. Empty if that option is absent.
inline std::optional<std::uint64_t> early_reads_in(const std::vector<std::string>& options) {
  for (const std::string& option : options) {
    if (!option.starts_with(kEarlyStartOption)) continue;
    std::uint64_t bits = 0;
    std::from_chars(option.data() + kEarlyStartOption.size(), option.data() + option.size(), bits);
    return bits;
  }
  return std::nullopt;
}

}  // namespace ferry::cuda::detail
