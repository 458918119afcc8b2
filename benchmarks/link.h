// Times copies between the host and a CUDA device, by Ferry and by the bare driver.
#pragma once

#include "benchmarks/bare_cuda.h"

namespace compare {

/// Each side's copy, timed until the data has arrived.
class Link {
 public:
  explicit Link(const ferry::Device& device) : stream(device.new_stream()), bare(device) {}

  /// `x` is a tensor or a view, which is first made stale on the side that receives it.
  template <class Handle>
  double up(const Handle& x) const {
    x.write_only(ferry::host()).release();
    return time_each(1, [&] {
      x.read(stream).release();
      stream.synchronize();
    });
  }

  template <class Handle>
  double down(const Handle& x) const {
    x.write_only(stream).release();
    stream.synchronize();
    return time_each(1, [&] { x.read(ferry::host()).release(); });
  }

  double bare_up(Address memory, const void* host, std::size_t bytes) const {
    return time_each(1, [&] {
      ok(bare->cuMemcpyHtoDAsync(memory, host, bytes, bare_stream));
      ok(bare->cuStreamSynchronize(bare_stream));
    });
  }

  double bare_down(Address memory, void* host, std::size_t bytes) const {
    return time_each(1, [&] {
      ok(bare->cuMemcpyDtoHAsync(host, memory, bytes, bare_stream));
      ok(bare->cuStreamSynchronize(bare_stream));
    });
  }

  const ferry::Stream stream;
  BareCuda bare;
  CUstream_st* const bare_stream = bare.stream();
};

}  // namespace compare
