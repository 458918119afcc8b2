// Whether a copy can be evicted, and at what cost.
#pragma once

#include <optional>

#include "ferry/tensor/detail/residency/residents.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

enum class Availability {
  kFree,
  kPassing,  // Another thread is copying from it or freeing it, and will soon have finished.
  kInUse,
};

/// What evicting a copy would take. The fields after `passes_with` are set only if it is `kFree`.
struct Standing {
  Availability availability = Availability::kFree;
  /// For `kPassing`: the thread that is copying from the copy, or zero if it is being freed.
  ThreadId passes_with = 0;
  bool is_awaited = false;
  bool is_dirty = false;
  /// The copy's work that is not known to have ended. The requester's stream already comes after
  /// `own_work`, and would have to wait for `other_streams_work`.
  Stamps own_work = {};
  Stamps other_streams_work = {};
};

Standing standing_of(Copy& copy, const Requester& requester);
Standing standing_in(Ledger& ledger, const Copy& copy, const Requester& requester);

/// If the copy is still free to evict, marks it as being evicted and returns a claim that keeps
/// others away.
std::optional<ClaimId> reserve(Ledger& ledger, Copy& copy, const Requester& requester);

/// The bytes that are current in `copy`, and for which no other copy with memory has a cell that
/// passes `counts`.
Pieces only_in(const Ledger& ledger, const Copy& copy, CellMap::Test counts);

/// Whether a guard is writing any of `pieces`. Saving them could then overwrite its work.
bool is_being_written(const Ledger& ledger, const Pieces& pieces, const Requester& requester);

}  // namespace ferry::detail
