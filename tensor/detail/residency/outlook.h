// Whether a device that has no room now may get some.
#pragma once

#include <memory>
#include <vector>

#include "ferry/tensor/detail/residency/standing.h"

namespace ferry::detail {

/// Who holds the memory of a device, just after a search for room there has failed.
struct Outlook {
  /// A copy that only other threads' claims keep from being evicted.
  struct Held {
    std::size_t bytes;
    /// The earliest of its holders'.
    Clock::time_point noticed;
    boost::container::small_vector<Claimant, 2> holders;
  };

  /// Adds a resident.
  void add(Copy& copy, const Search& search);
  /// Whether the search would succeed once all had gone that may.
  bool is_hopeful() const noexcept { return needed <= limit && (changing != 0 || !held.empty()); }
  /// Whether it could even then, if the held copies that pass `stays` did not go.
  bool fits_beside(FunctionRef<bool(const Held&)> stays) const;

  std::shared_ptr<DeviceState> device;
  Clock::time_point taken;
  std::size_t limit = 0;
  /// The block that is wanted, and the copies that will not go.
  std::size_t needed = 0;
  /// The bytes that are on their way in or out, or have become free to evict since the search.
  std::size_t changing = 0;
  std::vector<Held> held = {};
};

}  // namespace ferry::detail
