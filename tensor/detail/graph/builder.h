// The stream on which a backend's graphs are built.
#pragma once

#include <memory>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/device.h"

namespace ferry::detail {

/// Graphs are built by capturing on a private stream, because other threads may be using the stream
/// that a graph is launched on. Vendor libraries keep a large handle for each stream, so all of a
/// device's graphs share this one.
struct Builder {
  static std::shared_ptr<Builder> of(const Device& device);

  explicit Builder(Stream own) noexcept : stream(std::move(own)) {}

  const Stream stream;
  /// Held while the stream is capturing.
  Mutex mutex;
};

}  // namespace ferry::detail
