// Deciding which copy supplies which bytes. A plan is a value: making one changes nothing.
#pragma once

#include "ferry/tensor/detail/state/ordering.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// What one source supplies.
struct Leg {
  Copy* source;
  Pieces pieces = {};
  /// The work that writes these bytes in the source, which the transfer must wait for.
  Dependencies work = {};
  /// The part of `work` that is transfers into the source. If one fails, another source must be
  /// found.
  Stamps arriving = {};

  /// Adds what a cell of the pieces depends on.
  void add(const Cell& cell) {
    work.add(cell, {.reads = true, .writes = false});
    if (cell.is_arriving()) arriving.add(cell.write);
  }
};

using Legs = boost::container::small_vector<Leg, 1>;

/// Assigns each of the `missing` bytes to the first of `sources` that has it, and adds the result
/// to `legs`. Returns the bytes that no source has.
Pieces plan_legs(const Copies& sources, Pieces missing, Legs& legs);

struct FetchPlan {
  Legs legs;
  /// The work that is using the target's bytes, and must end before they are overwritten.
  Dependencies target_work;
  /// Whether the target's block may still hold an evicted copy's bytes. See `inherited_saves`.
  bool target_has_inherited = false;
  /// Whether the storage has departed copies, which may be due to be forgotten.
  bool has_departed = false;
  /// Bytes that are current nowhere.
  Pieces gaps;
};

/// Plans how to make `wanted` current in `target`. `within` contains `wanted`. It asks the backends
/// whether the transfers that it would rely on have failed, but enqueues nothing.
FetchPlan plan_fetch(Copy& target, const Footprint& within, std::span<const Footprint> wanted);

/// Asks the backends, and returns whether any of the transfers is now known to have failed.
bool any_has_failed(const Stamps& transfers);

}  // namespace ferry::detail
