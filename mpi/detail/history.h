// Which rank has which of a tensor's elements, worked out from the accesses so far.
#pragma once

#include <vector>

#include "ferry/mpi/detail/distribution.h"

namespace ferry::mpi::detail {

/// Every rank keeps the same list of layouts, and no table with an entry for each rank. An element
/// is current on the rank that last wrote it, and on those that have read it since. The writer is
/// the one that sends it.
class History {
 public:
  void add(const SharedDistribution& layout, bool writes);

  std::size_t length() const noexcept { return entries_.size(); }
  std::uint64_t hash() const noexcept;

  /// Throws `kUninitialized`, naming the ranks that would read what nobody wrote.
  void require_written(const Distribution& read) const;
  /// In order, the other ranks that may have to send to `rank` for this read.
  std::vector<int> senders_to(int rank, const Distribution& read) const;
  /// The same for those that it may have to send to.
  std::vector<int> receivers_from(int rank, const Distribution& read) const;
  /// What must travel between the two for this read. Both of them call this, and so agree.
  Area between(int sender, int receiver, const Distribution& read) const;

 private:
  struct Entry {
    SharedDistribution layout;
    bool writes;
  };

  /// Goes back in time, and calls `visitor(write, rest)` with the part of `wanted` that `reader`
  /// does not have and that no later write has replaced.
  template <class Visitor>
  void trace(int reader, Area wanted, Visitor visitor) const;
  Area unwritten(Area area) const;
  /// A tile around all that `rank` has written.
  Tile written_by(int rank, std::size_t axes) const;

  std::vector<Entry> entries_;  // The oldest first.
};

}  // namespace ferry::mpi::detail
