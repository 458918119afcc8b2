// Keeping tensors coherent that wrap the same memory.
//
// A write through one storage makes its bytes stale in every copy of every alias. When an alias
// next needs those bytes, it has the writer's storage write them back to the user's memory, and
// then copies the cells of that storage's home into its own.
#pragma once

#include <span>

#include "ferry/tensor/detail/storage.h"
#include "ferry/tensor/detail/wraps/wrap.h"

namespace ferry::detail {

/// Enters a new storage in the table of wraps. `bytes` start as current in its `home`, and this
/// marks as stale those for which an alias has a newer value elsewhere.
void enter_wrap(Copy& home, const Footprint& bytes);

/// Call for an open claim, before its bytes are planned. Afterwards each of them is current in some
/// copy of this storage. Throws `kAccessConflict` if the claim conflicts with an open guard of an
/// alias.
void catch_up_with_aliases(Storage& storage, ClaimId claim);

/// Adds the aliases' work that a write to `pieces` of `copy` must wait for. Call it with no lock
/// held.
void add_work_of_aliases(Copy& copy, std::span<const Footprint> pieces, Stamps& work);

/// Lives while a write is published. It holds the lock of the table of wraps, so that no alias sees
/// the write half published.
class AliasedWrite {
 public:
  /// Makes the claim's bytes stale in the aliases. Call it without the storage's lock.
  AliasedWrite(Wrap& wrap, const Claim& claim, Timeline& stream) noexcept;

  /// Call under the storage's lock, once the write is in the cells.
  void finish(Ledger& ledger) noexcept;

 private:
  void follow_other_writers(Timeline& stream);
  void make_stale(Wrap& alias, const Footprint& part);
  bool lends_to(const Wrap& alias) const noexcept;

  Wrap& wrap_;
  const Claim& claim_;
  Wrap::Lock lock_ = Wrap::lock();
  /// Bytes that were written through an alias made under this guard (see `Wrap::lenders`), and
  /// whose value has not reached the user's memory yet. They are newer than this guard's write.
  Pieces overtaken_;
};

}  // namespace ferry::detail
