#include "ferry/backends/cuda/detail/host_memory.h"

#include <array>

#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {

void HostMemory::find_range(Address host) {
  std::array attributes{kPointerMemoryType, kPointerOnDevice, kPointerRangeStart,
                        kPointerRangeSize};
  unsigned type = 0;
  Address on_device = 0;
  Address start = 0;
  std::size_t size = 0;
  std::array<void*, 4> answers{&type, &on_device, &start, &size};
  context_.check(
      driver().cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), host),
      "cuPointerGetAttributes");
  if (type != kMemoryHost || on_device == 0) return;
  // If the card maps the memory at a different address, `start` may be the host's address or the
  // card's.
  const std::size_t offset = host - start < size ? host - start : on_device - start;
  if (offset >= size) return;
  start_ = host - offset;
  device_start_ = on_device - offset;
  size_ = size;
}

void HostMemory::before_upload(Address host, CUstream_st* stream) {
  if (has_waited_ || !any_gate_closed() || device_view(host, 1)) return;
  context_.check(Current(context_)->cuStreamSynchronize(stream), "cuStreamSynchronize");
  has_waited_ = true;
}

}  // namespace ferry::cuda::detail
