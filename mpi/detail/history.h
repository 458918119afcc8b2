// Which rank has which of a tensor's elements, worked out from the accesses so far.
#pragma once

#include <map>
#include <vector>

#include "ferry/mpi/detail/distribution.h"
#include "ferry/mpi/detail/tile_index.h"

namespace ferry::mpi::detail {

struct PastAccess {
  SharedDistribution layout;
  bool writes;
};

/// The accesses that bear on some part of a tensor. An element is current on the rank that last
/// wrote it, and on those that have read it since. The writer is the one that sends it.
class Past {
 public:
  /// The newest comes first. They belong to a `History`, and last until that changes.
  explicit Past(std::vector<const PastAccess*> accesses) : accesses_(std::move(accesses)) {}

  /// Throws `kUninitialized`, naming the ranks that would read what nobody wrote.
  void require_written(const Distribution& read) const;
  /// In order, the other ranks that may have to send to `rank` for this read.
  std::vector<int> senders_to(int rank, const Distribution& read) const;
  /// In order, the other ranks to which `rank` may have to send for this read.
  std::vector<int> receivers_from(int rank, const Distribution& read) const;
  /// What must travel between the two for this read. Both ranks call this, and so agree on the
  /// contents of the message without communicating.
  Area between(int sender, int receiver, const Distribution& read) const;
  /// The part of `area` that `rank` was the last to write.
  Area last_written_by(int rank, Area area) const;

 private:
  /// Calls `visitor(write, rest)` for the writes from newest to oldest. `rest` is the part of
  /// `wanted` that no later write has replaced and that `reader` has not read since. Returns the
  /// part that is left after the oldest access.
  template <class Visitor>
  Area trace(std::optional<int> reader, Area wanted, Visitor visitor) const;
  Area written_by(int writer, std::optional<int> reader, Area wanted) const;
  /// A tile around all that `rank` has written.
  Tile around_writes_of(int rank, std::size_t axes) const;

  std::vector<const PastAccess*> accesses_;
};

/// The layouts that have been read and written, in order. Every rank keeps the same list, and works
/// out from it who has which elements, so no rank needs a table with an entry for each rank.
class History {
 public:
  explicit History(const Shape& shape) : index_(shape) {}

  void add(const SharedDistribution& layout, bool writes);
  void forget_reads();
  /// The accesses that still matter to the elements in `box`.
  Past of(const Tile& box) const;

  std::size_t length() const noexcept { return accesses_.size(); }
  std::uint64_t hash() const noexcept;

 private:
  void erase(std::size_t time);

  std::map<std::size_t, PastAccess> accesses_;  // By time.
  TileIndex index_;
  std::size_t now_ = 0;
};

}  // namespace ferry::mpi::detail
