// Capturing a stream's work once, and launching it many times.
#pragma once

#include <functional>

#include "ferry/framework/api.h"
#include "ferry/framework/handle.h"
#include "ferry/tensor/where.h"

namespace ferry {

namespace detail {
class GraphState;
}

/// A recording of a stream's work, which `launch` enqueues again in one call. A `Graph` is a handle
/// that is cheap to copy and safe to use from any thread. It keeps its device and its tensors
/// alive, but their memory may be evicted as usual. The manual's page on graphs has the full rules.
class FERRY_API Graph : public detail::Handle<detail::GraphState> {
 public:
  using Handle::Handle;

  /// Calls `calls()` once, and records the work that this thread gives the stream of `where`
  /// meanwhile, without running it. That covers launches, portable kernels, operations, copies,
  /// enqueued functions, and CUDA calls made under a guard. Tensors that `calls` both creates and
  /// destroys become the graph's temporaries, which may share memory.
  ///
  /// May block to compile kernels. Throws `kInvalidArgument` for a call that cannot be captured,
  /// such as reading a captured result on the host or starting another capture. Throws
  /// `kOutOfMemory` if a single call cannot fit the device, and the stream's failure if it has
  /// failed. After any exception, including one from `calls`, the stream and the tensors are as
  /// they were.
  template <class Calls>
  [[nodiscard]] static Graph capture(const Where& where, Calls&& calls) {
    return capture_calls(where, [&] { calls(); });
  }

  /// Enqueues the recorded work on any stream of the graph's device, as if the calls were made
  /// again on the tensors' present contents. Numbers and shapes stay as they were captured.
  ///
  /// A launch is one access to everything that the graph reads and writes, so it blocks and throws
  /// as `acquire` does. Unlike with `acquire`, the tensors need not fit the device together. Also
  /// throws `kInvalidArgument` for a stream of another device, or if this thread is capturing a
  /// different stream.
  void launch(const Where& where) const;

 private:
  static Graph capture_calls(const Where& where, const std::function<void()>& calls);
};

}  // namespace ferry
