// Bringing a copy up to date from the cheapest sources.
#pragma once

#include "ferry/tensor/detail/movement/plan.h"
#include "ferry/tensor/detail/movement/transfer.h"
#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// What to do about bytes that are current nowhere.
enum class Gaps { kRefuse, kSkip };

/// Enqueues one transfer from each source that is needed to make `wanted` current in `target`. The
/// caller has a claim on `within`, in which they lie.
void fetch(Copy& target, const Footprint& within, std::span<const Footprint> wanted, Lead lead,
           Gaps gaps);

/// Enqueues the write-back of `pieces`, which have arrived in `source` and are stale in `target`.
/// Adds to `saves` what must succeed before the source's block may be overwritten.
void save(Copy& source, Copy& target, const Pieces& pieces, Stamps& saves);

/// For bytes that `source` was just given, or is known to have.
Leg leg_from(Copy& source, Pieces pieces);

/// What must end before `pieces` of `target` are overwritten.
Dependencies work_in_the_way(Copy& target, std::span<const Footprint> pieces);

/// Blocks until the calling thread could use the bytes. Throws the failure of what it would read.
void wait_on_host(Copy& copy, std::span<const Footprint> pieces, Use use);

/// Throws `kUninitialized` unless some copy has each byte.
void require_initialised(const Ledger& ledger, const Footprint& bytes, std::size_t size);

/// What the source of a transfer must note.
void note_source(Copy& source, std::span<const Footprint> pieces, Point read);

}  // namespace ferry::detail
