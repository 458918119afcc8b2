// Deciding what stays on a device that cannot hold all of a graph, and when the rest comes and
// goes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ferry::detail {

/// A block that some steps need.
struct Tenant {
  struct Visit {
    std::size_t step;
    bool reads;  // Its contents are needed, so it must be uploaded if it was away.
    bool writes;
  };

  std::size_t size = 0;
  std::vector<Visit> visits;  // In order, one for each step.
  /// Leaving means a write-back even if the next visit does not read it, as for a user's result.
  bool is_saved = false;
};

/// A time that a tenant spends off the device. If `needed_at` is not after `leaves_after`, it is
/// needed in the next launch.
struct Absence {
  std::size_t tenant;
  std::size_t leaves_after;
  /// Its upload can start before this step, without going beyond the room.
  std::size_t arrives_before;
  std::size_t needed_at;
  bool is_uploaded;
};

/// For a graph that is launched again and again. Each step's own tenants fit in `room`. The result
/// is in the order of `needed_at`.
std::vector<Absence> plan_absences(std::span<const Tenant> tenants, std::size_t steps,
                                   std::size_t room);

}  // namespace ferry::detail
