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
  /// The work that is using the buffer. That is at most a device's copy and a worker's, so adding
  /// to the list never allocates.
  Stamps busy;
};

/// Borrows a buffer. The buffer may be returned with work still on it, and is not lent again before
/// that work has ended.
class Loan {
 public:
  Loan() = default;
  /// Returns the buffer. If the shelf is full, waits for the buffer's work and frees it instead.
  ~Loan();
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  /// Takes a buffer at the first call. Later calls wait for the buffer's last copy, and throw if
  /// that failed.
  Buffer& get(IPinning& pinning);

 private:
  std::unique_ptr<Buffer> buffer_;
};

/// What passes through a buffer at one time: from the source into it, and from it to the target.
struct Load {
  Regions in;
  Regions out;
};

/// Cuts a transfer into loads, which any threads may take.
class Loads {
 public:
  explicit Loads(const Regions& regions);

  /// The cost of copying everything, as the number of contiguous bytes that would take as long.
  std::size_t effort() const noexcept { return effort_; }
  /// Sets `load` to the next load. Returns false if nothing is left.
  bool next(Load& load);

 private:
  PitchedRegion take(std::size_t room);

  std::size_t effort_;
  std::size_t load_bytes_;
  Mutex mutex_;
  std::vector<PitchedRegion> left_;  // The next is last.
};

}  // namespace ferry::detail
