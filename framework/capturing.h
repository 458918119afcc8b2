// For Ferry's own libraries: how a call behaves while its thread is capturing a graph.
#pragma once

#include "ferry/framework/api.h"
#include "ferry/framework/stream.h"

namespace ferry::detail {

class ICapture;

/// Whether what this thread enqueues on `stream` now goes into a graph.
FERRY_API bool is_captured(const Stream& stream) noexcept;

/// Throws `kInvalidArgument`, naming `call`, if `is_captured(stream)`.
FERRY_API void refuse_if_captured(const Stream& stream, const char* call);

/// Calls `prepare(stream)`, which creates what a library needs on a stream, such as a cuBLAS
/// handle, and may block. If `stream` is being captured, the graph also calls `prepare` for each
/// stream that it uses, at a time when it has no tensor acquired.
FERRY_API void prepare_streams(const Stream& stream, void (*prepare)(const Stream&));

/// Marks the duration of a library call that was given `stream`. If `stream` is being captured,
/// work that the call puts on the host's default stream is captured too.
class FERRY_API CallScope {
 public:
  explicit CallScope(const Stream& stream) noexcept;
  ~CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;

  /// Whether this thread is inside such a call on a stream that is being captured.
  static bool is_captured() noexcept;

 private:
  ICapture* capture_ = nullptr;
};

/// Suspends this thread's capture, so that its work runs at once, for example while an operation
/// times its candidate kernels. That work must use neither the capture's tensors nor its stream.
class FERRY_API Uncaptured {
 public:
  Uncaptured() noexcept;
  ~Uncaptured();
  Uncaptured(const Uncaptured&) = delete;
  Uncaptured& operator=(const Uncaptured&) = delete;

 private:
  ICapture* const capture_;
};

}  // namespace ferry::detail
