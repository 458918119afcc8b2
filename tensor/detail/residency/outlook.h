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
    /// The earliest time at which one of its holders' claims was found in somebody's way.
    Clock::time_point noticed;
    boost::container::small_vector<Claimant, 2> holders;
  };

  /// Counts a resident in `needed`, `changing` or `held`.
  void add(Copy& copy, const Search& search);
  /// Whether waiting may help: the search would succeed if every copy that might go did go.
  bool is_hopeful() const noexcept { return needed <= limit && (changing != 0 || !held.empty()); }
  /// Whether the search could succeed even if the held copies for which `stays` is true remained.
  bool fits_beside(FunctionRef<bool(const Held&)> stays) const;

  std::shared_ptr<DeviceState> device;
  Clock::time_point taken;
  std::size_t limit = 0;
  /// The bytes of the wanted block, plus those of the copies that will not go.
  std::size_t needed = 0;
  /// The bytes that are on their way in or out, or have become free to evict since the search.
  std::size_t changing = 0;
  std::vector<Held> held = {};
};

}  // namespace ferry::detail
