// Using Ferry's streams in CUDA calls, and CUDA's streams in Ferry.
#pragma once

#include <mutex>
#include <optional>

#include "ferry/backends/cuda/handles.h"
#include "ferry/framework/api.h"
#include "ferry/framework/device.h"
#include "ferry/framework/stream.h"

namespace ferry::cuda {

/// The `CUstream` or `cudaStream_t`, valid while a handle to the stream lives. Throws
/// `kInvalidArgument` for another backend's stream. Does not block.
FERRY_API CUstream_st* native(const Stream& stream);

/// Makes a stream with a priority. A lower number is more urgent, 0 is the default, and the driver
/// clamps the number to its range. The driver sometimes blocks for all work on the card when it
/// makes a stream. Throws `kInvalidArgument` for another backend's device.
FERRY_API Stream new_stream(const Device& device, int priority);

/// Makes a `Stream` for a CUDA stream of your own. You may destroy a borrowed stream once its last
/// handle and guard have gone, and must not be capturing it when they go. Does not block.
///
/// Throws `kInvalidArgument` if `device` is another backend's or the stream is not in its context,
/// and `kUnsupported` if the stream is being captured or is `cudaStreamPerThread`. The stream is
/// then still yours.
FERRY_API Stream wrap_stream(const Device& device, CUstream_st* stream,
                             Ownership ownership = Ownership::kBorrowed);

/// CUDA's legacy default stream: the same as `wrap_stream(device, nullptr)`.
inline Stream null_stream(const Device& device) { return wrap_stream(device, nullptr); }

/// Makes the stream's later work wait for all work enqueued so far in its context. Use it to wait
/// for streams that you have no handle to. With a driver before 12.5, it blocks the caller instead.
///
/// Throws `kInvalidArgument` for another backend's stream, or one that this thread is capturing
/// into a `Graph`, and the stream's failure if it refuses new work. CUDA forbids this call while
/// any stream of the context is being captured, and that capture then fails.
FERRY_API void wait_for_context(const Stream& stream);

/// A stream that is not made until it is first used. Safe to use from any thread. The constructors
/// neither throw nor block.
class FERRY_API LazyStream {
 public:
  /// A stream on `shared()`, which is not opened before the first `get` either.
  LazyStream() = default;
  /// A stream on `device`, with a priority as for `new_stream`.
  explicit LazyStream(const Device& device, int priority = 0)
      : device_(device), priority_(priority) {}

  /// The stream. The first call makes it, and blocks and throws as `new_stream` and `shared` do. If
  /// that throws, the next call tries again.
  const Stream& get() const;
  /// Whether `get` has made the stream. Does not throw, and blocks only while another thread is
  /// making the stream.
  bool made() const;

 private:
  std::optional<Device> device_;
  int priority_ = 0;
  mutable std::mutex mutex_;
  mutable std::optional<Stream> stream_;
};

/// A stream that is borrowed from the device's pool of streams, and goes back when its last handle
/// has gone. Its work goes on, and the pool does not lend it again before that work has ended.
class FERRY_API PooledStream : public Stream {
 public:
  /// Takes an idle stream from the pool. If there is none, makes one, which can block as
  /// `new_stream` does. Throws `kInvalidArgument` for another backend's device.
  explicit PooledStream(const Device& device);
};

}  // namespace ferry::cuda
