// Compiling CUDA C++ with NVRTC, which is opened at first use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferry/backends/cuda/device_info.h"

namespace ferry::cuda::detail {

/// The file of the NVRTC that compiles for this card. Throws `kUnsupported` if there is none.
std::string nvrtc_path(const DeviceInfo& card);

/// A cubin for the card, or PTX if the card is newer than the compiler.
/// Throws `kCompile` with the log, or `kUnsupported` if NVRTC is missing.
std::string compile_source(const DeviceInfo& card, std::string_view source,
                           const std::vector<std::string>& options);

}  // namespace ferry::cuda::detail
