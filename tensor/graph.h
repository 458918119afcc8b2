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

/// Cheap to copy, and safe to use from any thread. It keeps its device and its tensors alive, but
/// their memory may be evicted as usual. docs/graphs.md has the rules.
class FERRY_API Graph : public detail::Handle<detail::GraphState> {
 public:
  using Handle::Handle;

  /// Calls `calls()` once, and runs none of what this thread gives the stream meanwhile: launches,
  /// portable kernels, operations, copies, functions, and CUDA calls made under an access. Tensors
  /// that `calls` makes and lets go of become the graph's temporaries.
  ///
  /// It may block to compile kernels. A call that cannot be captured, such as reading a captured
  /// result on the host, throws `kInvalidArgument`. After that, or any exception from `calls`, the
  /// stream and the tensors are as they were.
  template <class Calls>
  [[nodiscard]] static Graph capture(const Where& where, Calls&& calls) {
    return capture_calls(where, [&] { calls(); });
  }

  /// Enqueues the work on any stream of the graph's device, as if the calls were made again on the
  /// tensors' present contents. Numbers stay as they were captured. It is one access to all that
  /// the graph reads and writes, so it blocks and throws as `acquire` does, but these need not fit
  /// the device together. Throws `kInvalidArgument` for another device's stream.
  void launch(const Where& where) const;

 private:
  static Graph capture_calls(const Where& where, const std::function<void()>& calls);
};

}  // namespace ferry
