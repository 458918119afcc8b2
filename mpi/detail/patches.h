// Where one rank keeps the elements that it has, and when it rearranges them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ferry/mpi/detail/distribution.h"
#include "ferry/mpi/detail/plan.h"
#include "ferry/mpi/detail/tile_index.h"

namespace ferry::mpi::detail {

/// Records which tile each patch covers, and which of its elements are current. It holds no memory:
/// each change is added to a `Plan`, which `TensorState` carries out.
class Patches {
 public:
  Patches(const Shape& shape, std::size_t element_size)
      : element_size_(element_size), index_(shape) {}

  std::size_t count() const noexcept { return patches_.size(); }
  std::uint64_t hash() const noexcept;

  /// Adds `piece` to a message that this rank sends, from whichever patches have it.
  void pack(const Tile& piece, Plan::Message& message);
  /// Adds `piece` to a message that this rank receives into `patch`.
  void unpack(const Tile& piece, std::size_t patch, Plan::Message& message);

  /// Finds or makes the patch for a read of `share`, whose frame is not empty.
  std::size_t place_read(const Share& share, Plan& plan);
  /// Finds or makes the patch for a share that is only written. Call `forget` first.
  std::size_t place_write(const Share& share, Plan& plan);
  /// Copies into `patch` what it lacks of `share`, from the others.
  void fill(std::size_t patch, const Share& share, Plan& plan);
  /// Makes stale whatever any rank is about to write.
  void forget(const Distribution& write);
  void note_write(std::size_t patch, const Share& share);
  Plan::Place place_of(std::size_t patch, const Tile& frame) const;

  /// Ends the plan of an access within `bounds`. Frees or shrinks the patches there that are now
  /// mostly of no use, apart from `target`.
  void tidy(const Tile& bounds, std::optional<std::size_t> target, Plan& plan);
  /// Plans `forget_copies`. In each patch only the elements `own(tile, current)` stay current, and
  /// a patch that is then at most half used is replaced by smaller ones.
  void keep_only(const std::function<Area(const Tile&, const Area&)>& own, Plan& plan);

 private:
  struct Patch {
    Tile tile;
    Area current = {};
    /// The views that were given out for writing, and that nobody has read from yet. The user may
    /// still be about to write through them, so their elements must stay where they are.
    std::vector<Tile> open = {};

    /// Whether the elements of `frame` form a box in the packed patch, so a view can show them.
    bool can_show(const Tile& frame) const;
  };

  std::size_t create(const Tile& tile, Plan& plan);
  void close_views(const Tile& read);
  void copy(const Area& area, std::size_t from, std::size_t to, Plan& plan);
  /// Moves a patch's current elements elsewhere if that frees much more memory than it takes.
  void try_to_empty(std::size_t patch, std::optional<std::size_t> target, Plan& plan);
  /// Drops `patch`, after giving each tile of `rest` a patch of its own.
  void replace(std::size_t patch, const Area& rest, Plan& plan);
  void blank(std::size_t patch, Plan& plan) const;
  bool is_mostly_unused(const Patch& patch, std::int64_t used) const;

  std::size_t element_size_;
  std::map<std::size_t, Patch> patches_;  // By number.
  TileIndex index_;
  /// The numbers that earlier plans have freed. A new patch takes the least, so that a loop comes
  /// back to the same state.
  std::set<std::size_t> free_numbers_;
  std::size_t next_number_ = 0;
};

}  // namespace ferry::mpi::detail
