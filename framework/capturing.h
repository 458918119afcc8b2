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

/// Calls `prepare(stream)`, which makes what a library needs on a stream and may block. If the
/// stream is being captured, the graph calls it too for each stream that it uses, while it holds no
/// tensor.
FERRY_API void prepare_streams(const Stream& stream, void (*prepare)(const Stream&));

/// Lasts for a call that was given `stream`. If that is being captured, so is the work that the
/// call leaves to the host's default stream.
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

/// For its lifetime this thread's work runs at once, as when an operation times its candidates.
/// That work must use other tensors and another stream than the capture's.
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
