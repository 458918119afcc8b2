// One device's copy of a storage, or of part of it.
#pragma once

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <memory>

#include "ferry/framework/detail/device_state.h"
#include "ferry/tensor/detail/state/cell_map.h"

namespace ferry::detail {

class Residents;
class Storage;
class Wrap;

/// Its block holds the bytes of its extent, packed. A claim keeps it from being freed. What can
/// change is guarded by the storage's lock, unless it says otherwise.
class Copy : public boost::intrusive::list_base_hook<> {
 public:
  enum class Kind : std::uint8_t {
    kPooled,      // Its block is from the device's pool.
    kEvicting,    // The same, while a thread is evicting it.
    kBorrowed,    // The user's memory, which is never evicted.
    kMisaligned,  // The same, at an address that no access may be given.
    kDeparted,    // Evicted, but remembered until its write-back is known to have succeeded.
    kRescued,     // What a departed copy becomes, on the host, if that has failed. Only a source.
  };

  /// Over a block from the pool, with the earlier owner's work still on it. Takes the block only if
  /// it does not throw.
  Copy(Storage& storage, DeviceState& device, Footprint extent, std::unique_ptr<Block>& memory);
  /// Over the user's memory, for all of the storage.
  Copy(Storage& storage, DeviceState& device, Kind kind, std::unique_ptr<Block> memory,
       std::shared_ptr<const void> owner);
  /// Gives a pooled block back, and waits for the work on any other.
  ~Copy();
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  /// `CopyTable::edit` gives them for changing.
  const CellMap& cells() const noexcept { return cells_; }

  bool takes_accesses() const noexcept { return kind == Kind::kPooled || kind == Kind::kBorrowed; }
  bool is_borrowed() const noexcept { return kind == Kind::kBorrowed || kind == Kind::kMisaligned; }
  bool has_memory() const noexcept { return kind != Kind::kDeparted; }

  /// Where a byte of the extent lies in the block.
  std::size_t position(std::size_t byte) const noexcept {
    return is_window ? extent.count_before(byte) : byte;
  }

  void start_streaming() noexcept { streaming = 16; }

  /// A save that has failed is forgotten only once the cells that it made show that too.
  void forget_decided_saves() noexcept;
  /// The work on it that is not known to have succeeded.
  Stamps work() const;
  /// For a copy that nobody will use again: leaves its work on the block, or waits for it if the
  /// block is not the pool's.
  void finish_work() noexcept;

  Kind kind;
  /// Its extent is less than the whole storage.
  const bool is_window = false;
  /// It was prefetched, and has not been used yet.
  bool awaited = false;
  /// While this is above zero, the copy is part of a stream of data through a full device.
  /// Each access counts it down, and ends with an event so that the copy can leave promptly.
  std::uint8_t streaming = 0;
  /// How many windows, each longer than the last and with the same start, led up to this one.
  std::uint8_t growths = 0;
  /// The claims that are bound to it.
  std::uint32_t users = 0;
  /// The request of a graph's launch that will need it again. Only others may evict it.
  std::optional<std::uint64_t> kept_for;
  /// Changes only when it is rescued.
  std::shared_ptr<DeviceState> device;
  std::unique_ptr<Block> block;
  Residents& residents;
  /// By `Residents::now`. Read without the storage's lock too.
  std::atomic<std::uint64_t> last_use{0};
  /// Write-backs of the block's earlier owners. Whatever overwrites the block must wait for their
  /// results, so that it does not run if one of them fails.
  Handovers inherited;
  const Footprint extent;
  Storage& storage;
  /// The size of a pooled block. It never changes.
  const std::size_t block_size;
  /// The transfers that have made `Content::kSaved` cells from it.
  Stamps saves;
  /// The host's share of those that are relayed. Each fails only if its save does, but later.
  Stamps relays;
  /// Of a departed copy.
  std::shared_ptr<Handover> handover;
  /// Of a borrowed copy. It never changes once the storage is shared.
  std::unique_ptr<Wrap> wrap;

 private:
  friend class CopyTable;

  void wait_for_work() noexcept;

  CellMap cells_;
  std::size_t place_in_table_ = 0;
  boost::intrusive::list_member_hook<> among_departed_;
  std::shared_ptr<const void> owner_;
};

}  // namespace ferry::detail
