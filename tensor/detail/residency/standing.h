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

/// What evicting a copy would take. The rest is set only if it is free.
struct Standing {
  Availability availability = Availability::kFree;
  /// If it is passing, the thread that is copying from it. Zero if it is being freed.
  ThreadId passes_with = 0;
  bool is_awaited = false;
  bool is_dirty = false;
  /// Its work that is not known to have ended, by whether the requester's stream has it anyway.
  Stamps own_work = {};
  Stamps other_streams_work = {};
};

Standing standing_of(Copy& copy, const Requester& requester);
Standing standing_in(Ledger& ledger, const Copy& copy, const Requester& requester);

/// Keeps others away from the copy with a claim, if it is still free.
std::optional<ClaimId> reserve(Ledger& ledger, Copy& copy, const Requester& requester);

/// What is current in `copy`, and has no cell that `counts` in any other copy with memory.
Pieces only_in(const Ledger& ledger, const Copy& copy, CellMap::Test counts);

/// Whether a guard is writing any of `pieces`. Saving them could then overwrite its work.
bool is_being_written(const Ledger& ledger, const Pieces& pieces, const Requester& requester);

}  // namespace ferry::detail
