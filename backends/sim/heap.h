// A simulated device's limited, poisoned memory.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>

#include "ferry/backends/native/flat_box.h"
#include "ferry/backends/sim/memory.h"
#include "ferry/framework/detail/locks.h"

namespace ferry::sim {

void fill_with_poison(std::byte* data, std::size_t size) noexcept;

class Heap : public std::enable_shared_from_this<Heap> {
 public:
  explicit Heap(std::size_t capacity) : capacity_(capacity) {}

  Memory allocate(std::size_t bytes);

  /// As `IReserving` has them. Reserved memory takes none of the capacity until it is committed.
  Memory reserve(std::size_t bytes);
  void commit(const Memory& memory);
  void decommit(const Memory& memory) noexcept;

  static Memory refer_to(void* address, std::size_t bytes) {
    return {{std::shared_ptr<void>(), static_cast<std::byte*>(address)}, bytes};
  }

 private:
  struct Reservation;

  void require_room_locked(std::size_t bytes) const;
  void free(const native::FlatBox& box) noexcept;

  const std::size_t capacity_;
  detail::Mutex mutex_;
  std::size_t used_ = 0;
  // Freed blocks stay a while, so that a late reader finds poison rather than someone's data.
  std::deque<native::FlatBox> quarantine_;
  std::size_t quarantined_ = 0;
};

}  // namespace ferry::sim
