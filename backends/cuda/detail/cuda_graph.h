// CUDA's graphs: capturing one on a stream, and launching it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

class CudaStream;

/// One stream's captures for the core.
class StreamCapture final : public ICapturing {
 public:
  explicit StreamCapture(CudaStream& stream) noexcept : stream_(stream) {}

  bool is_on() const noexcept { return submitters_.load(std::memory_order_acquire) < 0; }
  /// Keeps other threads from starting a capture on the stream until `leave`. If this thread is
  /// itself capturing, returns false, and `leave` must not be called. Waits and throws as
  /// `is_this_threads` does.
  bool enter() {
    while (submitters_.fetch_add(1, std::memory_order_acquire) < 0) [[unlikely]] {
      leave();
      if (is_this_threads()) return false;
    }
    return true;
  }
  void leave() noexcept { submitters_.fetch_sub(1, std::memory_order_release); }
  /// Returns true at once if this thread is capturing. Otherwise it waits a while for the capture
  /// to end, since its work would go into the other thread's graph.
  bool is_this_threads();
  /// Whether the next kernel is a step's, and follows nothing but kernels.
  bool follows_kernels() const;
  /// Makes a copy of `graph` the next node.
  void add(CUgraph_st* graph);

  void begin_capture() override;
  void begin_step(std::span<const std::size_t> after) override;
  std::unique_ptr<IGraph> end_capture() override;

 private:
  static constexpr int kWhileOn = -(1 << 30);

  using Nodes = std::vector<CUgraphNode_st*>;

  /// The nodes that the next captured node would depend on.
  Nodes last_nodes(CUgraph_st** graph = nullptr) const;
  void follow(Nodes nodes);

  CudaStream& stream_;
  /// The threads that are enqueuing. While a capture is on, `kWhileOn` is added.
  std::atomic<int> submitters_{0};
  std::mutex mutex_;
  std::condition_variable ended_;
  std::thread::id thread_;
  bool has_steps_ = false;
  std::vector<Nodes> ends_of_steps_;
};

}  // namespace ferry::cuda::detail
