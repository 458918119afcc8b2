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

/// Its block holds the bytes of its extent, with the gaps left out. A claim keeps it from being
/// freed. The storage's lock guards its mutable members, unless their comments say otherwise.
class Copy : public boost::intrusive::list_base_hook<> {
 public:
  enum class Kind : std::uint8_t {
    kPooled,      // Its block is from the device's pool.
    kEvicting,    // Pooled, and a thread is evicting it.
    kBorrowed,    // The user's memory, which is never evicted.
    kMisaligned,  // Borrowed, but misaligned, so accesses get a pooled copy instead.
    kDeparted,    // Evicted, but remembered until its write-back is known to have succeeded.
    // A departed copy whose save failed, downloaded to the host. It is only ever a source.
    kRescued,
  };

  /// A copy in a block from the pool, on which the previous owner's work may still be running.
  /// Takes the block only if it does not throw.
  Copy(Storage& storage, DeviceState& device, Footprint extent, std::unique_ptr<Block>& memory);
  /// A copy of the whole storage in the user's memory.
  Copy(Storage& storage, DeviceState& device, Kind kind, std::unique_ptr<Block> memory,
       std::shared_ptr<const void> owner);
  /// Returns a pooled block to the pool. For any other block, waits for the work on it.
  ~Copy();
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;

  /// To change the cells, use `CopyTable::edit`.
  const CellMap& cells() const noexcept { return cells_; }

  bool takes_accesses() const noexcept { return kind == Kind::kPooled || kind == Kind::kBorrowed; }
  bool is_borrowed() const noexcept { return kind == Kind::kBorrowed || kind == Kind::kMisaligned; }
  bool has_memory() const noexcept { return kind != Kind::kDeparted; }

  /// Where a byte of the extent lies in the block.
  std::size_t position(std::size_t byte) const noexcept {
    return is_window ? extent.count_before(byte) : byte;
  }

  void start_streaming() noexcept { streaming = 16; }

  /// Removes the saves that have ended from `saves` and `relays`. A failed save stays until its
  /// relay has ended too, because only then do the target's cells show the failure.
  void forget_decided_saves() noexcept;
  /// The work on this copy that is not known to have succeeded.
  Stamps work() const;
  /// For a copy that nobody will use again. Moves its unfinished work to `Block::busy`, for the
  /// block's next owner to wait for. If the block is not the pool's, waits for that work here.
  void finish_work() noexcept;

  Kind kind;
  /// Its extent is less than the whole storage.
  const bool is_window = false;
  /// It was prefetched, and has not been used yet.
  bool awaited = false;
  /// Above zero while the copy is probably just passing through a full device. Each access then
  /// counts it down and records an event, so that the copy can be evicted without waiting for later
  /// work.
  std::uint8_t streaming = 0;
  /// How often this window has grown: the number of ever longer windows with the same start that
  /// came before it.
  std::uint8_t growths = 0;
  /// The number of claims that are bound to it.
  std::uint32_t users = 0;
  /// The request of a graph's launch that will need this copy again. Only other requests may evict
  /// it.
  std::optional<std::uint64_t> kept_for;
  /// Changes only when it is rescued.
  std::shared_ptr<DeviceState> device;
  std::unique_ptr<Block> block;
  Residents& residents;
  /// The value of `Residents::now` at its last access. It is also read without the storage's lock.
  std::atomic<std::uint64_t> last_use{0};
  /// The saves of the block's earlier owners. Work that overwrites the block must depend on their
  /// results, so that it is skipped if one of them fails and the old bytes survive.
  Handovers inherited;
  const Footprint extent;
  Storage& storage;
  /// The size of a pooled block. It never changes.
  const std::size_t block_size;
  /// The transfers from this copy that have made `Content::kSaved` cells in another.
  Stamps saves;
  /// The workers' copies that complete the relayed `saves`. Each fails only if its save does, but
  /// later.
  Stamps relays;
  /// Set only for a departed copy.
  std::shared_ptr<Handover> handover;
  /// Set only for a borrowed copy. It never changes once another thread has the storage.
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
