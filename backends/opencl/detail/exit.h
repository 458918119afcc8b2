// Letting a driver finish with its kernels before the process is taken apart.
//
// PoCL and Mesa compile a kernel when it is about to run, on a thread of their own, with LLVM. If
// the process exits meanwhile, LLVM's statics are destroyed under that thread, and it crashes.
#pragma once

#include <atomic>

#include "ferry/backends/opencl/detail/loader.h"

namespace ferry::opencl::detail {

/// Has the process wait at exit for one queue's kernels, also if the queue has gone by then. That
/// wait ends after five seconds, or once the process has been idle for half a second.
class ExitWatch {
 public:
  /// `queue` must outlive this.
  explicit ExitWatch(_cl_command_queue* queue);
  ~ExitWatch();
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;

  /// Call it after each launch, on the same thread.
  void note_launch() noexcept;

 private:
  class Watches;

  _cl_command_queue* const queue_;
  std::atomic<bool> has_launched_{false};
};

}  // namespace ferry::opencl::detail
