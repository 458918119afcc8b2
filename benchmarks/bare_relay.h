// A copy from CUDA to OpenCL as an expert would write it without Ferry.
#pragma once

#include <array>

#include "benchmarks/bare_cuda.h"
#include "ferry/backends/opencl/detail/loader.h"

namespace compare {

/// Goes through host memory that both drivers have pinned. It moves in chunks, so that one chunk's
/// upload overlaps the next one's download.
class BareRelay {
 public:
  /// Tries several numbers of chunks, and keeps the fastest.
  BareRelay(const ferry::Device& cuda, const ferry::Device& opencl, std::size_t bytes);
  ~BareRelay();
  BareRelay(const BareRelay&) = delete;
  BareRelay& operator=(const BareRelay&) = delete;

  /// The seconds until the data has arrived.
  double time_copy() const { return time_copy(chunks_); }

 private:
  static constexpr std::size_t kMostChunks = 128;

  double time_copy(std::size_t chunks) const;

  const ferry::native::FlatBox host_;  // First, so that it outlives both pins.
  BareCuda cuda_;
  const Address source_;
  CUstream_st* const stream_;
  std::array<CUevent_st*, kMostChunks> downloaded_{};

  const ferry::opencl::detail::Loader& api_;
  const ferry::opencl::Context context_;
  const ferry::opencl::detail::Owned<_cl_command_queue> queue_;
  const ferry::opencl::detail::Owned<_cl_mem> target_;
  ferry::opencl::detail::Owned<_cl_mem> pin_;
  void* mapped_ = nullptr;
  std::size_t chunks_ = kMostChunks;
};

}  // namespace compare
