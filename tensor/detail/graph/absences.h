// Deciding what stays on a device that cannot hold all of a graph, and when the rest comes and
// goes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ferry::detail {

/// An item of a graph, as this planner sees it: a block of memory, and the steps that use it.
struct Tenant {
  struct Visit {
    std::size_t step;
    bool reads;  // Its contents are needed, so it must be uploaded if it was away.
    bool writes;
  };

  std::size_t size = 0;
  std::vector<Visit> visits;  // In the order of the steps, at most one for each.
  /// Evicting it needs a write-back even if the next visit does not read it, as for a user's
  /// result.
  bool is_saved = false;
};

/// A period in which a tenant is off the device. The times are step numbers. If `needed_at` is not
/// after `leaves_after`, the tenant is next needed in the following launch.
struct Absence {
  std::size_t tenant;
  std::size_t leaves_after;
  /// The earliest step before which its upload can start without exceeding the room.
  std::size_t arrives_before;
  std::size_t needed_at;
  bool is_uploaded;
};

/// Plans for a graph that is launched again and again. The tenants of any single step must fit in
/// `room`. The result is sorted by `needed_at`.
std::vector<Absence> plan_absences(std::span<const Tenant> tenants, std::size_t steps,
                                   std::size_t room);

}  // namespace ferry::detail
