// The copies of one storage.
#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>

#include "ferry/tensor/detail/residency/copy.h"
#include "ferry/tensor/detail/state/footprint_index.h"

namespace ferry::detail {

using Copies = boost::container::small_vector<Copy*, 4>;

/// Owns the copies. While there are few it searches them one by one, and otherwise through an
/// index.
class CopyTable {
 public:
  /// The pooled copies that one device has of this storage.
  struct Holding {
    const DeviceState* device = nullptr;
    std::size_t copies = 0;
    std::size_t bytes = 0;
    /// The cost so far of filling new windows from other windows on the device, in bytes copied.
    std::size_t churn = 0;
  };

  /// Changes whenever a cell or the set of copies may have changed. Never zero.
  std::uint64_t version() const noexcept { return version_; }
  CellMap& edit(Copy& copy) noexcept {
    ++version_;
    return copy.cells_;
  }
  /// Marks `bytes` as stale in every copy.
  void make_stale(const Footprint& bytes);

  /// The copy for an access to `bytes` on `device`, or null. If several hold the bytes, it is the
  /// largest, so that the data gathers in one place.
  Copy* find(const DeviceState& device, const Footprint& bytes) const {
    if (!index_) {
      for (const auto& copy : copies_) {
        if (copy->device.get() != &device) continue;
        if (!copy->is_window && copy->takes_accesses()) return copy.get();
        return find_among_windows(device, bytes);
      }
      return nullptr;
    }
    return find_among_windows(device, bytes);
  }

  /// Calls `visitor` for each copy that overlaps `bytes`, departed ones too.
  void visit(const Footprint& bytes, FunctionRef<void(Copy&)> visitor) const;
  /// The copy in the user's memory, or null.
  Copy* borrowed() const noexcept { return borrowed_; }
  bool has_departed() const noexcept { return !departed_.empty(); }
  /// The departed copies that are known to be no longer needed.
  Copies finished_departures();
  Holding holding(const DeviceState& device) const noexcept;
  /// Does nothing if the device has no copy.
  void set_churn(const DeviceState& device, std::size_t churn) noexcept;

  /// While a copy is being evicted, `find` skips it.
  void set_evicting(Copy& copy, bool evicting) noexcept {
    ++version_;
    copy.kind = evicting ? Copy::Kind::kEvicting : Copy::Kind::kPooled;
  }

  /// Takes the copy only if it does not throw.
  Copy& add(std::unique_ptr<Copy>& copy);
  /// Destroy the result without the storage's lock.
  [[nodiscard]] std::unique_ptr<Copy> remove(Copy& copy) noexcept;
  /// Makes the copy a departed one, which keeps its cells, and returns its block.
  [[nodiscard]] std::unique_ptr<Block> depart(Copy& copy,
                                              std::shared_ptr<Handover> handover) noexcept;
  /// Turns a departed copy into a rescued one, whose bytes are in `block` on `host`.
  void rescue(Copy& copy, std::shared_ptr<DeviceState> host, std::unique_ptr<Block> block) noexcept;
  /// Destroys all copies. The borrowed copy goes last, because destroying it may wait.
  void clear() noexcept;

  // This and the next two functions keep the copies with no users at the end of the list. An
  // unowned storage uses them to free each copy when its last `retain` ends.
  void put_unused_last() noexcept;
  /// Call when `copy` has lost its last user, once `put_unused_last` has been called.
  void put_with_unused(Copy& copy) noexcept;
  [[nodiscard]] std::unique_ptr<Copy> take_last_if_unused() noexcept;

 private:
  Copy* find_among_windows(const DeviceState& device, const Footprint& bytes) const;
  void move_to(Copy& copy, std::size_t place) noexcept;
  void stop_counting(const Copy& copy) noexcept;

  std::uint64_t version_ = 1;
  std::unique_ptr<FootprintIndex> index_;
  boost::container::small_vector<std::unique_ptr<Copy>, 2> copies_;
  Copy* borrowed_ = nullptr;
  boost::intrusive::list<Copy,
                         boost::intrusive::member_hook<Copy, boost::intrusive::list_member_hook<>,
                                                       &Copy::among_departed_>>
      departed_;
  boost::container::small_vector<Holding, 2> holdings_;
};

}  // namespace ferry::detail
