// Copies between a device and host memory that is not pinned, through a few buffers that are.
#pragma once

#include <span>

#include "ferry/framework/detail/device_state.h"

namespace ferry::detail {

/// Both run on several threads, and enqueue on `stream`, which nothing else is using.
struct Staging {
  /// Returns once the host's bytes have been read.
  void upload(const std::byte* host, std::span<const Region> regions) const;
  /// Returns once they have been written.
  void download(std::byte* host, std::span<const Region> regions) const;

  DeviceState& device;
  const boost::any& memory;
  Timeline& stream;
};

}  // namespace ferry::detail
