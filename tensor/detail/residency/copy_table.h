// The copies of one storage.
#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>

#include "ferry/tensor/detail/residency/copy.h"
#include "ferry/tensor/detail/state/footprint_index.h"

namespace ferry::detail {

using Copies = boost::container::small_vector<Copy*, 4>;

/// A few copies are searched one by one, and many through an index.
class CopyTable {
 public:
  /// What one device has from its pool.
  struct Holding {
    const DeviceState* device = nullptr;
    std::size_t copies = 0;
    std::size_t bytes = 0;
    /// What it has cost to fill new windows from others on the device, as a number of bytes.
    std::size_t churn = 0;
  };

  /// Changes whenever a cell may have, or the set of copies. Never zero.
  std::uint64_t version() const noexcept { return version_; }
  CellMap& edit(Copy& copy) noexcept {
    ++version_;
    return copy.cells_;
  }

  /// The copy for an access to `bytes` on `device`, or null. Of several, it is the largest, so that
  /// the data comes together there.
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
  /// The one over the user's memory, if there is one.
  Copy* borrowed() const noexcept { return borrowed_; }
  bool has_departed() const noexcept { return !departed_.empty(); }
  /// The departed copies that are known to be no longer needed.
  Copies finished_departures();
  Holding holding(const DeviceState& device) const noexcept;
  /// Does nothing if the device has no copy.
  void set_churn(const DeviceState& device, std::size_t churn) noexcept;

  /// While it is set, `find` passes the copy over.
  void set_evicting(Copy& copy, bool evicting) noexcept {
    ++version_;
    copy.kind = evicting ? Copy::Kind::kEvicting : Copy::Kind::kPooled;
  }

  /// Takes the copy only if it does not throw.
  Copy& add(std::unique_ptr<Copy>& copy);
  /// Destroy the result without the storage's lock.
  [[nodiscard]] std::unique_ptr<Copy> remove(Copy& copy) noexcept;
  /// Keeps the copy's cells, and returns its block.
  [[nodiscard]] std::unique_ptr<Block> depart(Copy& copy,
                                              std::shared_ptr<Handover> handover) noexcept;
  /// Makes a departed copy one on `host`, in `block`.
  void rescue(Copy& copy, std::shared_ptr<DeviceState> host, std::unique_ptr<Block> block) noexcept;
  /// Destroys the borrowed copy last, because that may wait.
  void clear() noexcept;

  // These let a storage that nobody owns free each copy when its last `retain` ends.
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
