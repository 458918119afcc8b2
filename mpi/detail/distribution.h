// What a `Layout` is without MPI: a partition, and the halos and limits that were applied to it.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ferry/mpi/detail/partition.h"

namespace ferry::mpi::detail {

/// What one rank accesses.
struct Share {
  /// The elements of its view.
  Tile frame;
  /// The elements that it reads or writes: all of `frame`, unless a halo leaves its corners out.
  Area used;
};

class Distribution {
 public:
  Distribution(Shape shape, SharedPartition partition);

  /// `halo` has a width for each axis.
  Distribution grown(std::vector<std::int64_t> halo, bool has_corners) const;
  Distribution within(const Tile& box) const;

  const Shape& shape() const noexcept { return shape_; }
  int ranks() const noexcept { return partition_->ranks; }
  /// Equal on all ranks that made it by the same calls.
  std::uint64_t hash() const noexcept { return hash_; }
  /// A box around every rank's share.
  const Tile& bounds() const noexcept { return bounds_; }
  /// Whether the shares are known to fill `bounds`.
  bool is_solid() const noexcept { return is_solid_; }
  std::string describe() const;

  Share share_of(int rank) const;
  /// In order, every rank that uses some of `area`, and perhaps some others.
  std::vector<int> ranks_near(const Area& area) const;
  /// Removes from `area` every element that some rank uses.
  void remove_from(Area& area) const;
  /// Throws `kInvalidArgument` if two ranks use the same element, naming them, or if a view would
  /// have corners that are not its rank's to write.
  void require_writable() const;

 private:
  struct Halo {
    std::vector<std::int64_t> widths;
    bool has_corners;
  };
  /// A call to `grown`, or the box of a call to `within`.
  using Change = std::variant<Halo, Tile>;

  void require_disjoint() const;
  Tile widened(Tile tile, const Halo& halo) const;

  Shape shape_;
  SharedPartition partition_;
  std::vector<Change> changes_;
  Tile bounds_;
  bool is_solid_;
  bool is_known_disjoint_;
  std::uint64_t hash_;
};

using SharedDistribution = std::shared_ptr<const Distribution>;

}  // namespace ferry::mpi::detail
