// Copying many small regions with one kernel, which reads or writes pinned host memory directly.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/backend.h"

namespace ferry::cuda::detail {

/// Whether a call for each region would be slower.
bool worth_scattering(std::span<const Region> regions) noexcept;

/// Gathers regions into launches. The context must be current.
class Scatter {
 public:
  Scatter(ContextState& context, CUstream_st* stream) : context_(context), stream_(stream) {}

  /// Takes addresses that kernels can reach. False if the kernel cannot be had now.
  bool add(Address source, Address target, std::size_t size);
  /// Launches what has been added and not yet launched.
  void flush();

 private:
  struct Job {
    std::uint32_t source_offset;
    std::uint32_t target_offset;
    std::uint32_t size;
  };

  // The list is the kernel's argument, so no memory has to outlast the launch. Every card takes 4
  // KiB, and the link idles between launches, so jobs are kept small.
  struct Jobs {
    Address source;
    Address target;
    std::array<Job, 338> list;
  };

  ContextState& context_;
  CUstream_st* const stream_;
  // Asked for at most once, even if the answer is null.
  std::optional<CUfunc_st*> kernel_;
  unsigned count_ = 0;
  Jobs jobs_;
};

}  // namespace ferry::cuda::detail
