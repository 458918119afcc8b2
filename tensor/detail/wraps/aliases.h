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

/// Lives while a write is published, and keeps the aliases' threads waiting meanwhile.
class AliasedWrite {
 public:
  /// Makes the claim's bytes stale in the aliases. Without the storage's lock.
  AliasedWrite(Wrap& wrap, const Claim& claim, Timeline& stream) noexcept;

  /// Once the write is in the cells, under the storage's lock.
  void finish(Ledger& ledger) noexcept;

 private:
  void follow_other_writers(Timeline& stream);
  void make_stale(Wrap& alias, const Footprint& part);
  bool lends_to(const Wrap& alias) const noexcept;

  Wrap& wrap_;
  const Claim& claim_;
  Wrap::Lock lock_ = Wrap::lock();
  /// What was written through a wrap that the guard had lent the memory to. That is the newer.
  Pieces overtaken_;
};

}  // namespace ferry::detail
