// Copies between a device and host memory that is not pinned, through a few buffers that are.
#pragma once

#include <atomic>

#include "ferry/tensor/detail/movement/routes.h"
#include "ferry/tensor/detail/state/ordering.h"

namespace ferry::detail {

/// One staged transfer. Each function enqueues the device's copies on `stream`, which nothing else
/// is using.
struct Staging {
  /// These two copy between `host` and the buffers at once, on several threads. They return when
  /// the host's bytes have been read or written.
  void upload(const std::byte* host) const;
  void download(std::byte* host) const;

  /// These two relay: a worker copies between `host` and the buffers, after it has waited for
  /// `after`. They block only while many buffers are in flight. `worker` is set to the end of the
  /// worker's copies so far, even if they throw.
  void relay_upload(const std::byte* host, const Dependencies& after, Stamp& worker) const;
  void relay_download(std::byte* host, const Dependencies& after, Stamp& worker) const;

  const Link& link;
  const boost::any& device_memory;
  const Regions& regions;
  Timeline& stream;
  /// Set once anything has been done, or enqueued, that changes the target.
  std::atomic<bool>& has_begun;
};

}  // namespace ferry::detail
