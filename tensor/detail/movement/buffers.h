// The pinned buffers that staged transfers pass through, and cutting a transfer to fit them.
#pragma once

#include <mutex>

#include "ferry/backends/native/flat_box.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/timeline.h"
#include "ferry/tensor/detail/movement/regions.h"

namespace ferry::detail {

struct Buffer {
  static constexpr std::size_t kBytes = std::size_t{2} << 20;

  const native::FlatBox box{kBytes};
  const boost::any memory = box;
  /// At most a device's copy and a worker's, so adding to it never allocates.
  Stamps busy;
};

/// A buffer that goes back with its work, and is not lent again before that has ended.
class Loan {
 public:
  Loan() = default;
  /// If many buffers are in flight, waits for this one's work.
  ~Loan();
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  /// Waits for this loan's last copy, and throws its failure.
  Buffer& get(IPinning& pinning);

 private:
  std::unique_ptr<Buffer> buffer_;
};

/// What passes through a buffer at one time: from the source into it, and from it to the target.
struct Load {
  Regions in;
  Regions out;
};

/// Hands a transfer out in loads, to any threads.
class Loads {
 public:
  explicit Loads(const Regions& regions);

  /// The work of copying all of it, as a number of contiguous bytes.
  std::size_t effort() const noexcept { return effort_; }
  /// False if nothing is left.
  bool next(Load& load);

 private:
  PitchedRegion take(std::size_t room);

  std::size_t effort_;
  std::size_t load_bytes_;
  Mutex mutex_;
  std::vector<PitchedRegion> left_;  // The next is last.
};

}  // namespace ferry::detail
