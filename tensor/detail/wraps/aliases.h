// Keeping tensors coherent that wrap the same memory.
//
// A write makes its bytes stale in every copy of every alias. When an alias next needs them, it has
// the writer's storage write them back, and takes over the cells of that storage's home.
#pragma once

#include <span>

#include "ferry/tensor/detail/storage.h"
#include "ferry/tensor/detail/wraps/wrap.h"

namespace ferry::detail {

/// Enters a fresh storage in the table of wraps. `bytes` are current in its `home`, until this
/// finds that an alias has newer ones.
void enter_wrap(Copy& home, const Footprint& bytes);

/// Call for an open claim before its bytes are planned. Afterwards some copy of this storage has
/// each of them. Throws `kAccessConflict` if an alias's open guard would make either go wrong.
void catch_up_with_aliases(Storage& storage, ClaimId claim);

/// Adds what a write to `pieces` of `copy` must wait for on account of aliases. Without a lock.
void add_work_of_aliases(Copy& copy, std::span<const Footprint> pieces, Stamps& work);

/// For a write that is about to be published. The lock must be held until it has been.
[[nodiscard]] Wrap::Lock make_stale_in_aliases(Wrap& wrap, const Footprint& bytes) noexcept;

}  // namespace ferry::detail
