// Cutting a range into chunks, and sharing those among the host's threads.
#pragma once

#include <cstdint>
#include <functional>

#include "ferry/kernels/description.h"

namespace ferry::detail::portable {

/// Boxes of nearly equal size that cover a range, in its row-major order.
class Chunks {
 public:
  /// Makes about `wanted` chunks, or one for each point if there are fewer points. `range` must not
  /// be empty.
  Chunks(const Box& range, int axes, std::int64_t wanted);

  std::int64_t size() const { return size_; }
  Box operator[](std::int64_t index) const;

 private:
  Box range_;
  int axes_;
  std::int64_t cuts_[kMostRangeAxes]{};
  std::int64_t size_ = 1;
};

/// Calls `work(worker, chunk)` for each chunk, where `worker` is below `workers` and is one
/// thread's for the whole call. After a call has thrown, no more are started.
void share(std::int64_t chunks, int workers, const std::function<void(int, std::int64_t)>& work);

}  // namespace ferry::detail::portable
