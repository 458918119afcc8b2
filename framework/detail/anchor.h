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
  /// `size` must come from `Pool::rounded`. Throws `kOutOfMemory`.
  Anchor(IDevice& device, std::size_t size);
  Anchor(const Anchor&) = delete;
  Anchor& operator=(const Anchor&) = delete;

  const boost::any& memory() const noexcept { return memory_; }
  /// Null if the backend's memory has no addresses.
  void* address() const noexcept { return address_; }

  /// The addresses have memory from each `commit` until the matching `decommit`. Throws
  /// `kOutOfMemory`.
  void commit();
  void decommit() noexcept;

  /// Only one block at a time may be in use at the anchor. The caller that gets true may ask the
  /// pool for that block. The pool calls `give_back` when the block is freed.
  bool try_take() noexcept;
  /// Call this once a tensor's copy owns the block. Until then, if a fork loses the thread that
  /// called `try_take`, a thread of the child may take the anchor instead.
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
