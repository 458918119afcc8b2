#include "ferry/mpi/detail/patches.h"

#include <algorithm>

#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {
namespace {

/// A smaller patch is not worth replacing, however little of it is in use.
constexpr std::size_t kLeastWorthShrinking = std::size_t{64} << 10;

}  // namespace

bool Patches::Patch::can_show(const Tile& frame) const {
  return holds(tile, frame) && common(tile, hull(frame, frame)) == frame;
}

std::uint64_t Patches::hash() const noexcept {
  std::uint64_t hash = 0;
  for (const auto& [number, patch] : patches_) {
    hash = mix(hash, number, hash_of(patch.tile), patch.current.tiles().size(), patch.open.size());
    for (const Tile& tile : patch.current.tiles()) hash = mix(hash, hash_of(tile));
    for (const Tile& tile : patch.open) hash = mix(hash, hash_of(tile));
  }
  return hash;
}

void Patches::pack(const Tile& piece, Plan::Message& message) {
  close_views(piece);
  Area rest(piece);
  for (const std::size_t i : index_.near(piece)) {
    const Patch& patch = patches_.at(i);
    for (const Tile& current : patch.current.tiles()) {
      const Area found = rest.within(current);
      for (const Tile& part : found.tiles()) {
        for (const Move& move : moves_of(part, patch.tile, piece))
          message.packings.push_back({{i, move.from}, message.size, shape_of(piece), move.to});
      }
      rest.remove(found);
    }
  }
  message.size += size_of(piece);
}

void Patches::unpack(const Tile& piece, std::size_t patch, Plan::Message& message) {
  for (const Move& move : moves_of(piece, piece, patches_.at(patch).tile))
    message.packings.push_back({{patch, move.to}, message.size, shape_of(piece), move.from});
  message.size += size_of(piece);
  patches_.at(patch).current.add(piece);
}

std::size_t Patches::place_read(const Share& share, Plan& plan) {
  for (const Tile& tile : share.used.tiles()) close_views(tile);
  const std::vector<std::size_t> near = index_.near(share.frame);
  std::optional<std::size_t> best;
  std::int64_t most = -1;
  for (const std::size_t i : near) {
    const Patch& patch = patches_.at(i);
    if (!patch.can_show(share.frame)) continue;
    if (const std::int64_t has = patch.current.within(share.frame).size(); has > most) {
      best = i;
      most = has;
    }
  }
  if (best) return *best;

  // A block that is read with a halo along each axis in turn would be copied back and forth between
  // two patches. So make the new patch large enough to cover a patch that it overlaps, if that
  // wastes little memory.
  for (const std::size_t i : near) {
    const Patch& patch = patches_.at(i);
    if (!is_box(share.frame) || !is_box(patch.tile) || !patch.open.empty() ||
        !overlap(patch.tile, share.frame))
      continue;
    const Tile around = hull(patch.tile, share.frame);
    const std::int64_t size = size_of(around), own = size_of(share.frame);
    const std::int64_t both = own - size_of(common(patch.tile, share.frame)) + size_of(patch.tile);
    if (size - own <= own && size - both <= both / 4) return create(around, plan);
  }
  return create(share.frame, plan);
}

std::size_t Patches::place_write(const Share& share, Plan& plan) {
  std::optional<std::size_t> best;
  for (const std::size_t i : index_.near(share.frame)) {
    const Patch& patch = patches_.at(i);
    // Skip a stale patch that is much larger than the share. A rank that has gathered the whole
    // tensor then frees that memory when it next writes its own block.
    if (!patch.can_show(share.frame) ||
        (patch.current.empty() && is_mostly_unused(patch, size_of(share.frame))))
      continue;
    if (!best || size_of(patch.tile) < size_of(patches_.at(*best).tile)) best = i;
  }
  return best ? *best : create(share.frame, plan);
}

void Patches::fill(std::size_t patch, const Share& share, Plan& plan) {
  Area wanted = share.used;
  wanted.remove(patches_.at(patch).current);
  for (const std::size_t i : index_.near(share.frame)) {
    if (i == patch) continue;
    for (const Tile& current : patches_.at(i).current.tiles()) {
      const Area found = wanted.within(current);
      copy(found, i, patch, plan);
      wanted.remove(found);
    }
  }
}

void Patches::forget(const Distribution& write) {
  for (const std::size_t i : index_.near(write.bounds())) {
    Patch& patch = patches_.at(i);
    write.remove_from(patch.current);
    std::erase_if(patch.open, [&](const Tile& view) {
      return overlap(view, write.bounds()) && !patch.current.overlaps(view);
    });
  }
}

void Patches::note_write(std::size_t patch, const Share& share) {
  patches_.at(patch).current.add(share.used);
  patches_.at(patch).open.push_back(share.frame);
}

Plan::Place Patches::place_of(std::size_t patch, const Tile& frame) const {
  return {patch, moves_of(frame, patches_.at(patch).tile, frame).front().from};
}

void Patches::tidy(const Tile& bounds, std::optional<std::size_t> target, Plan& plan) {
  const bool is_new = !plan.created.empty();
  for (const std::size_t i :
       index_.near(is_new ? hull(bounds, patches_.at(*target).tile) : bounds)) {
    if (i != target) try_to_empty(i, target, plan);
  }
  if (is_new) blank(*target, plan);
  free_numbers_.insert(plan.dropped.begin(), plan.dropped.end());
}

void Patches::keep_only(const std::function<Area(const Tile&, const Area&)>& own, Plan& plan) {
  std::vector<std::size_t> all;
  all.reserve(patches_.size());
  for (auto& [number, patch] : patches_) {
    patch.current = own(patch.tile, patch.current);
    all.push_back(number);
  }
  // Visit the emptiest patches first, so an element that two patches have stays in the fuller one.
  const auto fullness = [&](std::size_t i) {
    return static_cast<double>(patches_.at(i).current.size()) / size_of(patches_.at(i).tile);
  };
  std::ranges::stable_sort(all, {}, fullness);
  for (const std::size_t i : all) {
    const Patch& patch = patches_.at(i);
    Area rest = patch.current;
    for (const std::size_t other : index_.near(patch.tile)) {
      if (other != i) rest.remove(patches_.at(other).current);
    }
    if (patch.open.empty() && rest.size() <= size_of(patch.tile) / 2) replace(i, rest, plan);
  }
  free_numbers_.insert(plan.dropped.begin(), plan.dropped.end());
}

void Patches::try_to_empty(std::size_t patch, std::optional<std::size_t> target, Plan& plan) {
  if (!patches_.at(patch).open.empty()) return;
  Area rest = patches_.at(patch).current;
  if (target && overlap(patches_.at(*target).tile, patches_.at(patch).tile)) {
    rest.remove(patches_.at(*target).current);
    if (rest.within(patches_.at(*target).tile).size() == rest.size())
      copy(std::exchange(rest, {}), patch, *target, plan);
  }
  if (rest.empty() || is_mostly_unused(patches_.at(patch), rest.size())) replace(patch, rest, plan);
}

void Patches::replace(std::size_t patch, const Area& rest, Plan& plan) {
  for (const Tile& tile : rest.tiles()) copy(Area(tile), patch, create(tile, plan), plan);
  index_.erase(patches_.at(patch).tile, patch);
  patches_.erase(patch);
  plan.dropped.push_back(patch);
}

void Patches::blank(std::size_t patch, Plan& plan) const {
  const Tile& all = patches_.at(patch).tile;
  Area rest(all);
  rest.remove(patches_.at(patch).current);
  for (const Tile& tile : rest.tiles()) {
    for (const Move& move : moves_of(tile, all, tile)) plan.blanks.push_back({patch, move.from});
  }
}

bool Patches::is_mostly_unused(const Patch& patch, std::int64_t used) const {
  const std::int64_t size = size_of(patch.tile);
  return used <= size / 4 && static_cast<std::size_t>(size) * element_size_ >= kLeastWorthShrinking;
}

std::size_t Patches::create(const Tile& tile, Plan& plan) {
  const std::size_t number =
      free_numbers_.empty() ? next_number_++ : free_numbers_.extract(free_numbers_.begin()).value();
  plan.created.emplace_back(number, shape_of(tile));
  patches_.emplace(number, Patch{tile});
  index_.insert(tile, number);
  return number;
}

void Patches::close_views(const Tile& read) {
  for (const std::size_t i : index_.near(read)) {
    Patch& patch = patches_.at(i);
    if (patch.open.empty() || !patch.current.overlaps(read)) continue;
    std::erase_if(patch.open, [&](const Tile& view) { return overlap(view, read); });
  }
}

void Patches::copy(const Area& area, std::size_t from, std::size_t to, Plan& plan) {
  for (const Tile& tile : area.tiles()) {
    for (const Move& move : moves_of(tile, patches_.at(from).tile, patches_.at(to).tile))
      plan.copies.push_back({{from, move.from}, {to, move.to}});
  }
  patches_.at(to).current.add(area);
}

}  // namespace ferry::mpi::detail
