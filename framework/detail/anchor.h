// Addresses on a device that stay the same while the memory behind them comes and goes.
#pragma once

#include <atomic>
#include <boost/any.hpp>

#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/thread_id.h"
#include "ferry/framework/extensions.h"

namespace ferry::detail {

/// A graph cannot change an address that the user's function or CUDA call was given. So it holds an
/// anchor, and the pool makes a block there whenever the tensor needs memory. If the backend has no
/// `IReserving`, the memory is allocated for as long as the anchor lives.
class Anchor {
 public:
  /// `size` is a size of the pool's. Throws `kOutOfMemory`.
  Anchor(IDevice& device, std::size_t size);
  Anchor(const Anchor&) = delete;
  Anchor& operator=(const Anchor&) = delete;

  const boost::any& memory() const noexcept { return memory_; }
  /// Null if the backend's memory has no addresses.
  void* address() const noexcept { return address_; }

  /// It has memory from each `commit` until the matching `decommit`. Throws `kOutOfMemory`.
  void commit();
  void decommit() noexcept;

  /// Only one block may be in use there. Whoever gets true may ask the pool for it, and the pool
  /// calls `give_back` when it has the block again.
  bool try_take() noexcept;
  /// The taker has made a copy of the block. Until then, a forked child that has lost the taker may
  /// take its place.
  void settle() noexcept { taker_ = kSettled; }
  void give_back() noexcept { taker_ = kNobody; }

 private:
  static constexpr ThreadId kNobody = 0, kSettled = UINT64_MAX;

  IReserving* const reserving_;
  const boost::any memory_;
  void* address_ = nullptr;
  std::atomic<ThreadId> taker_{kNobody};
  Mutex mutex_;
  int commits_ = 0;
};

}  // namespace ferry::detail
