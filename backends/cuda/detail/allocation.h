// Device allocations, and pins on host memory.
#pragma once

#include <memory>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/backends/cuda/memory.h"

namespace ferry::cuda::detail {

struct Allocation {
  /// Throws `kOutOfMemory`.
  static Memory create(std::shared_ptr<ContextState> context, std::size_t bytes);
  static const Allocation& of(const Memory& memory) noexcept { return *memory.allocation_; }

  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  std::shared_ptr<ContextState> context;
  Address address = 0;
  std::size_t size = 0;
};

/// As `IPinning::pin`.
std::shared_ptr<void> pin(int ordinal, const std::shared_ptr<void>& pages, std::size_t bytes);

/// The driver reads pageable memory when it is called, not when the stream gets there. That is too
/// early only if a gate is holding the stream for whoever writes that memory; this waits if so.
void before_upload(ContextState& context, CUstream_st* stream, const void* host);

}  // namespace ferry::cuda::detail
