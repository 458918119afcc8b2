#include "ferry/mpi/detail/distribution.h"

#include <algorithm>
#include <ranges>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/hash.h"
#include "ferry/mpi/detail/sorted.h"

namespace ferry::mpi::detail {

Distribution::Distribution(Shape shape, SharedPartition partition)
    : shape_(std::move(shape)),
      partition_(std::move(partition)),
      bounds_(partition_->bounds),
      is_solid_(partition_->is_solid),
      is_known_disjoint_(partition_->is_disjoint),
      hash_(partition_->hash) {}

Distribution Distribution::grown(std::vector<std::int64_t> halo, bool has_corners) const {
  Distribution result = *this;
  if (std::ranges::all_of(halo, [](std::int64_t width) { return width == 0; })) return result;
  result.hash_ = mix(hash_, has_corners);
  for (const std::int64_t width : halo) result.hash_ = mix(result.hash_, width);
  const Change& change = result.changes_.emplace_back(Halo{std::move(halo), has_corners});
  result.bounds_ = widened(bounds_, std::get<Halo>(change));
  result.is_solid_ = is_solid_ && (has_corners || result.bounds_ == bounds_);
  result.is_known_disjoint_ = false;
  return result;
}

Distribution Distribution::within(const Tile& box) const {
  Distribution result = *this;
  result.hash_ = mix(hash_, hash_of(box));
  result.changes_.emplace_back(box);
  result.bounds_ = common(bounds_, box);
  return result;
}

std::string Distribution::describe() const {
  std::string text = partition_->description;
  for (const Change& change : changes_) {
    if (const Halo* const halo = std::get_if<Halo>(&change)) {
      text += ", grown by";
      for (const std::int64_t width : halo->widths) (text += ' ') += std::to_string(width);
      if (!halo->has_corners) text += " without corners";
    } else {
      text += ", within " + to_string(std::get<Tile>(change));
    }
  }
  return text;
}

Tile Distribution::widened(Tile tile, const Halo& halo) const {
  if (is_empty(tile)) return tile;
  for (std::size_t axis = 0; axis < tile.size(); ++axis)
    tile[axis] = detail::widened(tile[axis], halo.widths[axis], shape_[axis]);
  return tile;
}

Share Distribution::share_of(int rank) const {
  Share share{partition_->tile_of(rank)};
  share.used = Area(share.frame);
  for (const Change& change : changes_) {
    const Halo* const halo = std::get_if<Halo>(&change);
    if (!halo) {
      share = {common(share.frame, std::get<Tile>(change)),
               share.used.within(std::get<Tile>(change))};
      continue;
    }
    const Area before = std::exchange(share.used, {});
    share.frame = widened(share.frame, *halo);
    for (const Tile& tile : before.tiles()) {
      const Tile wide = widened(tile, *halo);
      if (halo->has_corners) share.used.add(wide);
      for (std::size_t axis = 0; !halo->has_corners && axis < tile.size(); ++axis) {
        Tile arm = tile;
        arm[axis] = wide[axis];
        share.used.add(arm);
      }
    }
  }
  return share;
}

std::vector<int> Distribution::ranks_near(const Area& area) const {
  std::vector<int> found;
  for (Tile tile : area.tiles()) {
    // A share reaches the tile if, before it was grown, it came within the halo's width of it.
    for (const Change& change : std::views::reverse(changes_)) {
      const Halo* const halo = std::get_if<Halo>(&change);
      tile = halo ? widened(tile, *halo) : common(tile, std::get<Tile>(change));
    }
    if (is_empty(tile)) continue;
    const std::vector<int> near = partition_->ranks_near(tile);
    found.insert(found.end(), near.begin(), near.end());
  }
  return sorted_unique(std::move(found));
}

void Distribution::remove_from(Area& area) const {
  if (!area.overlaps(bounds_)) return;
  if (is_solid_) return area.remove(bounds_);
  for (const int rank : ranks_near(area)) area.remove(share_of(rank).used);
}

void Distribution::require_writable() const {
  require_disjoint();
  for (const Change& change : changes_) {
    if (const Halo* const halo = std::get_if<Halo>(&change); halo && !halo->has_corners)
      throw Error(ErrorCode::kInvalidArgument, "a halo without corners can only be read");
  }
}

void Distribution::require_disjoint() const {
  if (is_known_disjoint_) return;
  for (int rank = 0; rank < ranks(); ++rank) {
    const Area own = share_of(rank).used;
    for (const int other : ranks_near(own)) {
      if (other <= rank) continue;
      const Area theirs = share_of(other).used;
      for (const Tile& tile : theirs.tiles()) {
        if (!own.overlaps(tile)) continue;
        throw Error(ErrorCode::kInvalidArgument, "ranks " + std::to_string(rank) + " and " +
                                                     std::to_string(other) + " would both write " +
                                                     to_string(own.within(tile).tiles().front()));
      }
    }
  }
}

}  // namespace ferry::mpi::detail
