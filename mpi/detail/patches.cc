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
  for (const Patch& patch : patches_) {
    hash = mix(hash, hash_of(patch.tile), patch.current.tiles().size(), patch.open.size());
    for (const Tile& tile : patch.current.tiles()) hash = mix(hash, hash_of(tile));
    for (const Tile& tile : patch.open) hash = mix(hash, hash_of(tile));
  }
  return hash;
}

void Patches::pack(const Tile& piece, Plan::Message& message) {
  close_views(piece);
  Area rest(piece);
  for (std::size_t i = 0; i < patches_.size() && !rest.empty(); ++i) {
    for (const Tile& current : patches_[i].current.tiles()) {
      const Area found = rest.within(current);
      for (const Tile& part : found.tiles()) {
        for (const Move& move : moves_of(part, patches_[i].tile, piece))
          message.packings.push_back({{i, move.from}, message.size, shape_of(piece), move.to});
      }
      rest.remove(current);
    }
  }
  message.size += size_of(piece);
}

void Patches::unpack(const Tile& piece, std::size_t patch, Plan::Message& message) {
  for (const Move& move : moves_of(piece, piece, patches_[patch].tile))
    message.packings.push_back({{patch, move.to}, message.size, shape_of(piece), move.from});
  message.size += size_of(piece);
  patches_[patch].current.add(piece);
}

std::size_t Patches::place_read(const Share& share, Plan& plan) {
  for (const Tile& tile : share.used.tiles()) close_views(tile);
  std::optional<std::size_t> best;
  std::int64_t most = -1;
  for (std::size_t i = 0; i < patches_.size(); ++i) {
    if (!patches_[i].can_show(share.frame)) continue;
    if (const std::int64_t has = patches_[i].current.within(share.frame).size(); has > most) {
      best = i;
      most = has;
    }
  }
  if (best) return *best;

  // A block that is read with a halo along each axis in turn would be copied back and forth. So a
  // new box takes in one that it overlaps, if that wastes little.
  for (const Patch& patch : patches_) {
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
  for (std::size_t i = 0; i < patches_.size(); ++i) {
    const Patch& patch = patches_[i];
    // After a gather, the root goes back to a patch of its own size.
    if (!patch.can_show(share.frame) ||
        (patch.current.empty() && is_mostly_unused(patch, size_of(share.frame))))
      continue;
    if (!best || size_of(patch.tile) < size_of(patches_[*best].tile)) best = i;
  }
  return best ? *best : create(share.frame, plan);
}

void Patches::fill(std::size_t patch, Area wanted, Plan& plan) {
  wanted.remove(patches_[patch].current);
  for (std::size_t i = 0; i < patches_.size() && !wanted.empty(); ++i) {
    if (i == patch) continue;
    for (const Tile& current : patches_[i].current.tiles()) {
      copy(wanted.within(current), i, patch, plan);
      wanted.remove(current);
    }
  }
}

void Patches::forget(const Distribution& write) {
  for (Patch& patch : patches_) {
    if (!overlap(patch.tile, write.bounds())) continue;
    write.remove_from(patch.current);
    std::erase_if(patch.open, [&](const Tile& view) { return !patch.current.overlaps(view); });
  }
}

void Patches::note_write(std::size_t patch, const Share& share) {
  patches_[patch].current.add(share.used);
  patches_[patch].open.push_back(share.frame);
}

Plan::Place Patches::place_of(std::size_t patch, const Tile& frame) const {
  return {patch, moves_of(frame, patches_[patch].tile, frame).front().from};
}

void Patches::tidy(std::optional<std::size_t> target, Plan& plan) {
  const std::size_t before = patches_.size();
  const bool is_new = target && *target >= before - plan.created.size();
  for (std::size_t i = 0; i < patches_.size(); ++i) {
    if (i == target || i >= before || !try_to_empty(i, target, plan)) plan.kept.push_back(i);
  }
  if (is_new) {
    const Patch& patch = patches_[*target];
    Area blank(patch.tile);
    blank.remove(patch.current);
    for (const Tile& tile : blank.tiles()) {
      for (const Move& move : moves_of(tile, patch.tile, tile))
        plan.blanks.push_back({*target, move.from});
    }
  }
  for (std::size_t i = 0; i < plan.kept.size(); ++i) {
    if (plan.kept[i] != i) patches_[i] = std::move(patches_[plan.kept[i]]);
  }
  patches_.resize(plan.kept.size());
}

bool Patches::try_to_empty(std::size_t patch, std::optional<std::size_t> target, Plan& plan) {
  if (!patches_[patch].open.empty()) return false;
  Area rest = patches_[patch].current;
  if (target) {
    rest.remove(patches_[*target].current);
    if (rest.within(patches_[*target].tile).size() == rest.size()) {
      copy(rest, patch, *target, plan);
      return true;
    }
  }
  if (!rest.empty() && !is_mostly_unused(patches_[patch], rest.size())) return false;
  for (const Tile& tile : rest.tiles()) copy(Area(tile), patch, create(tile, plan), plan);
  return true;
}

bool Patches::is_mostly_unused(const Patch& patch, std::int64_t used) const {
  const std::int64_t size = size_of(patch.tile);
  return used <= size / 4 && static_cast<std::size_t>(size) * element_size_ >= kLeastWorthShrinking;
}

std::size_t Patches::create(const Tile& tile, Plan& plan) {
  plan.created.push_back(shape_of(tile));
  patches_.push_back({tile});
  return patches_.size() - 1;
}

void Patches::close_views(const Tile& read) {
  for (Patch& patch : patches_) {
    if (patch.open.empty() || !patch.current.overlaps(read)) continue;
    std::erase_if(patch.open, [&](const Tile& view) { return overlap(view, read); });
  }
}

void Patches::copy(const Area& area, std::size_t from, std::size_t to, Plan& plan) {
  for (const Tile& tile : area.tiles()) {
    for (const Move& move : moves_of(tile, patches_[from].tile, patches_[to].tile))
      plan.copies.push_back({{from, move.from}, {to, move.to}});
  }
  patches_[to].current.add(area);
}

}  // namespace ferry::mpi::detail
