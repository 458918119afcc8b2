// One device's copy of a storage, or of part of it.
#pragma once

#include <memory>

#include "ferry/framework/detail/device_state.h"
#include "ferry/tensor/detail/cell_map.h"

namespace ferry::detail {

class Storage;

/// Takes its block from the device's pool, and gives it back with the work still on it.
/// `cells`, `fetches` and `awaited` are guarded by the storage's lock; the rest never changes.
struct Copy final : Resident {
  Copy(Storage& storage, DeviceState& device, Range extent, Timeline& stream,
       Residents::Search& search);
  /// Over the user's memory, which is never in the pool or evicted.
  Copy(Storage& storage, DeviceState& device, std::unique_ptr<Block> memory,
       std::shared_ptr<const void> owner);
  ~Copy();
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  /// The parts of `ranges` that are current here. The others are left in `ranges`.
  Ranges take_current(Ranges& ranges) const;
  /// The parts of `ranges`, which lie within the extent, that are not.
  Ranges stale(const Ranges& ranges) const;
  /// Stops trusting what failed transfers brought.
  void forget_failed_fetches(Range range);
  /// For a copy that nobody will use again: leaves its work on the block, or waits for it if the
  /// memory is the user's.
  void finish_work() noexcept;

  void use() noexcept {
    last_use.store(device->pool().residents().now(), std::memory_order_relaxed);
    awaited = false;
  }

  Status status() override;
  std::function<bool()> begin_eviction() override;
  std::string describe() const override;

  Storage& storage;
  const std::shared_ptr<DeviceState> device;
  const Range extent;
  CellMap cells;
  /// The transfers into it that are not known to have succeeded.
  Stamps fetches;
  std::unique_ptr<Block> block;
  bool awaited = false;
  const bool borrowed = false;
  /// No access gets it: it only gives and takes transfers.
  bool misaligned = false;
  std::shared_ptr<const void> owner;

 private:
  void wait_for_work() noexcept;
};

}  // namespace ferry::detail
