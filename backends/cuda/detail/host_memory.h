// Which parts of the host's memory the card can reach.
#pragma once

#include <optional>

#include "ferry/backends/cuda/detail/context_state.h"

namespace ferry::cuda::detail {

/// Lives for one copy, during which no pin ends. It remembers the last pinned range that it found,
/// so regions in order cost one question to the driver for each range. The context must be current.
class HostMemory {
 public:
  explicit HostMemory(ContextState& context) : context_(context) {}

  /// Where kernels reach these bytes, if they all lie in one pinned range.
  std::optional<Address> device_view(Address host, std::size_t size) {
    if (host - start_ >= size_) find_range(host);
    const std::size_t offset = host - start_;
    if (offset >= size_ || size > size_ - offset) return std::nullopt;
    return device_start_ + offset;
  }

  /// Call this before an upload from `host`. The driver reads pageable memory during the call, not
  /// when the stream reaches the copy. If a gate is holding the stream until that memory has been
  /// written, the read would be too early, so this waits.
  void before_upload(Address host, CUstream_st* stream);

 private:
  void find_range(Address host);

  ContextState& context_;
  Address start_ = 0;
  Address device_start_ = 0;
  std::size_t size_ = 0;
  bool has_waited_ = false;
};

}  // namespace ferry::cuda::detail
