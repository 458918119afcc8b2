// Bringing a copy up to date from the cheapest sources.
#pragma once

#include "ferry/tensor/detail/movement/plan.h"
#include "ferry/tensor/detail/movement/transfer.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// What to do about bytes that are current nowhere.
enum class Gaps { kRefuse, kSkip };

/// Enqueues one transfer from each source that is needed to make `wanted` current in `target`. The
/// caller has a claim on `within`, which contains `wanted`.
void fetch(Copy& target, const Footprint& within, std::span<const Footprint> wanted, Lead lead,
           Gaps gaps);

/// Enqueues the write-back of `pieces`, which are current in `source` with no transfer pending, and
/// stale in `target`. Adds to `saves` the work that must succeed before the source's block may be
/// overwritten.
void save(Copy& source, Copy& target, const Pieces& pieces, Stamps& saves);

/// A leg for pieces that `source` is known to have, or has just been sent. Throws `kDevice` if that
/// transfer has left them stale.
Leg leg_from(Copy& source, Pieces pieces);

/// What must end before `pieces` of `target` are overwritten.
Dependencies work_in_the_way(Copy& target, std::span<const Footprint> pieces);

/// Blocks until the calling thread could use the bytes. Throws the failure of what it would read.
void wait_on_host(Copy& copy, std::span<const Footprint> pieces, Use use);

/// Throws `kUninitialized` unless each of `bytes` is in some copy. `size` is the storage's.
void require_initialised(const Ledger& ledger, const Footprint& bytes, std::size_t size);

/// Records in the cells of `source` that a transfer reads `pieces` until `read`.
void note_source(Copy& source, std::span<const Footprint> pieces, Point read);

}  // namespace ferry::detail
