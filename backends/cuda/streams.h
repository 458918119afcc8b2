// Ferry's streams as CUDA's, and CUDA's as Ferry's.
//
// Everything here throws `kInvalidArgument` for another backend's stream or device.
#pragma once

#include <mutex>
#include <optional>

#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/framework/stream.h"

namespace ferry::cuda {

/// The `CUstream` or `cudaStream_t`, valid while a handle to the stream lives.
FERRY_API CUstream_st* native(const Stream& stream);

/// A lower number is more urgent; 0 is the default, and the driver clamps to its range. Making a
/// stream, here and below, sometimes waits for all work on the card.
FERRY_API Stream new_stream(const Device& device, int priority);

/// Your own stream, which must be in the device's context. A borrowed one may be destroyed once the
/// last handle and guard have gone, and must not be in a capture when they go.
/// Throws `kUnsupported`, leaving it yours, if it is being captured or is `cudaStreamPerThread`.
FERRY_API Stream wrap_stream(const Device& device, CUstream_st* stream,
                             Ownership ownership = Ownership::kBorrowed);

/// CUDA's legacy default stream.
inline Stream null_stream(const Device& device) { return wrap_stream(device, nullptr); }

/// Holds the stream's later work until all work so far in its context has ended: for work on
/// streams that you cannot name. Drivers before 12.5 block instead. CUDA forbids this while any
/// stream of the context is being captured, and that capture then fails.
FERRY_API void wait_for_context(const Stream& stream);

/// A stream that costs nothing until it is used. Safe to use from any thread.
class FERRY_API LazyStream {
 public:
  /// On `shared()`, which is not opened before then either.
  LazyStream() = default;
  explicit LazyStream(const Device& device, int priority = 0)
      : device_(device), priority_(priority) {}

  /// If making it throws, the next call tries again.
  const Stream& get() const;
  bool made() const;

 private:
  std::optional<Device> device_;
  int priority_ = 0;
  mutable std::mutex mutex_;
  mutable std::optional<Stream> stream_;
};

/// Borrows a stream from the device's pool, and returns it when this and its copies have gone.
/// Its work goes on, and it is not lent again before that has ended.
class FERRY_API PooledStream : public Stream {
 public:
  explicit PooledStream(const Device& device);
};

}  // namespace ferry::cuda
