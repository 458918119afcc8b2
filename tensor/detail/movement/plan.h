// Deciding which copy supplies which bytes. A plan is a value: making one changes nothing.
#pragma once

#include "ferry/tensor/detail/state/ordering.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// What one source supplies.
struct Leg {
  Copy* source;
  Pieces pieces = {};
  /// The work that makes those bytes.
  Dependencies work = {};
  /// That of it which is transfers. Their failure would send the plan to another source.
  Stamps arriving = {};

  /// Adds what a cell of the pieces depends on.
  void add(const Cell& cell) {
    work.add(cell, {.reads = true, .writes = false});
    if (cell.is_arriving()) arriving.add(cell.write);
  }
};

using Legs = boost::container::small_vector<Leg, 1>;

/// Gives each of `missing` to the first of `sources` that has it, and returns what none has.
Pieces plan_legs(const Copies& sources, Pieces missing, Legs& legs);

struct FetchPlan {
  Legs legs;
  /// What is using the bytes that the target is to get.
  Dependencies target_work;
  /// Whether `inherited_saves` has anything to add to that.
  bool target_has_inherited = false;
  /// Whether the storage has departed copies, which may be due to be forgotten.
  bool has_departed = false;
  /// Bytes that are current nowhere.
  Pieces gaps;
};

/// What it takes to make `wanted`, which lie in `within`, current in `target`. It asks the backends
/// whether the transfers that it would rely on have failed, but enqueues nothing.
FetchPlan plan_fetch(Copy& target, const Footprint& within, std::span<const Footprint> wanted);

/// Asks the backends, and returns whether any of the transfers is now known to have failed.
bool any_has_failed(const Stamps& transfers);

}  // namespace ferry::detail
