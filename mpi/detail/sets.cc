#include "ferry/mpi/detail/sets.h"

#include <algorithm>
#include <optional>

#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {
namespace {

/// The stretches of `set` that share an index with `stretch`.
std::span<const Stretch> meeting(const IndexSet& set, Stretch stretch) noexcept {
  const std::span<const Stretch> all(set.data(), set.size());
  const auto first = std::ranges::upper_bound(all, stretch.begin, {}, &Stretch::end);
  return {first, std::ranges::lower_bound(first, all.end(), stretch.end, {}, &Stretch::begin)};
}

bool overlap(const IndexSet& a, const IndexSet& b) noexcept {
  if (a.size() > b.size()) return overlap(b, a);
  return std::ranges::any_of(a, [&](Stretch stretch) { return !meeting(b, stretch).empty(); });
}

/// The one axis along which they differ, if there is just one. Their union is then a tile.
std::optional<std::size_t> only_difference(const Tile& a, const Tile& b) {
  std::optional<std::size_t> found;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == b[axis]) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

}  // namespace

void append(IndexSet& set, Stretch stretch) {
  if (stretch.size() <= 0) return;
  if (set.empty() || set.back().end < stretch.begin) return set.push_back(stretch);
  set.back().end = std::max(set.back().end, stretch.end);
}

IndexSet index_set(std::int64_t begin, std::int64_t end) {
  IndexSet set;
  append(set, {begin, end});
  return set;
}

std::int64_t size_of(const IndexSet& set) noexcept {
  std::int64_t size = 0;
  for (const Stretch stretch : set) size += stretch.size();
  return size;
}

IndexSet common(const IndexSet& a, const IndexSet& b) {
  if (a.size() > b.size()) return common(b, a);
  IndexSet both;
  for (const Stretch one : a) {
    for (const Stretch other : meeting(b, one))
      both.push_back({std::max(one.begin, other.begin), std::min(one.end, other.end)});
  }
  return both;
}

IndexSet without(const IndexSet& a, const IndexSet& b) {
  IndexSet rest;
  for (const Stretch one : a) {
    std::int64_t next = one.begin;
    for (const Stretch other : meeting(b, one)) {
      append(rest, {next, other.begin});
      next = other.end;
    }
    append(rest, {next, one.end});
  }
  return rest;
}

IndexSet joined(const IndexSet& a, const IndexSet& b) {
  IndexSet all;
  for (auto i = a.begin(), j = b.begin(); i != a.end() || j != b.end();)
    append(all, j == b.end() || (i != a.end() && i->begin < j->begin) ? *i++ : *j++);
  return all;
}

IndexSet widened(const IndexSet& set, std::int64_t halo, std::int64_t extent) {
  IndexSet wide;
  for (const auto [begin, end] : set)
    append(wide, {begin - std::min(halo, begin), end + std::min(halo, extent - end)});
  return wide;
}

Tile whole(const Shape& shape) {
  Tile tile;
  for (const std::int64_t extent : shape.extents()) tile.push_back(index_set(0, extent));
  return tile;
}

std::int64_t size_of(const Tile& tile) noexcept {
  std::int64_t size = 1;
  for (const IndexSet& set : tile) size *= size_of(set);
  return size;
}

bool is_empty(const Tile& tile) noexcept {
  return std::ranges::any_of(tile, [](const IndexSet& set) { return set.empty(); });
}

bool is_box(const Tile& tile) noexcept {
  return std::ranges::all_of(tile, [](const IndexSet& set) { return set.size() == 1; });
}

Shape shape_of(const Tile& tile) {
  std::vector<std::int64_t> extents;
  for (const IndexSet& set : tile) extents.push_back(size_of(set));
  return Shape(extents);
}

Tile common(const Tile& a, const Tile& b) {
  Tile both;
  for (std::size_t axis = 0; axis < a.size(); ++axis) both.push_back(common(a[axis], b[axis]));
  return both;
}

bool overlap(const Tile& a, const Tile& b) noexcept {
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (!overlap(a[axis], b[axis])) return false;
  }
  return true;
}

bool holds(const Tile& outer, const Tile& inner) noexcept {
  if (is_empty(inner)) return true;
  for (std::size_t axis = 0; axis < outer.size(); ++axis) {
    for (const Stretch stretch : inner[axis]) {
      const std::span<const Stretch> found = meeting(outer[axis], stretch);
      if (found.empty() || found[0].begin > stretch.begin || found[0].end < stretch.end)
        return false;
    }
  }
  return true;
}

Tile hull(const Tile& a, const Tile& b) {
  if (is_empty(a)) return is_empty(b) ? a : hull(b, b);
  if (is_empty(b)) return hull(a, a);
  Tile box;
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    box.push_back(index_set(std::min(a[axis].front().begin, b[axis].front().begin),
                            std::max(a[axis].back().end, b[axis].back().end)));
  }
  return box;
}

std::uint64_t hash_of(const Tile& tile) noexcept {
  std::uint64_t hash = 0;
  for (const IndexSet& set : tile) {
    hash = mix(hash, set.size());
    for (const auto [begin, end] : set) hash = mix(hash, begin, end);
  }
  return hash;
}

std::string to_string(const Tile& tile) {
  std::string text;
  for (const IndexSet& set : tile) {
    const Stretch first = set.empty() ? Stretch{} : set.front();
    text += (text.empty() ? "[" : " x [") + std::to_string(first.begin) + ", " +
            std::to_string(first.end) + (set.size() > 1 ? ")..." : ")");
  }
  return text;
}

std::int64_t Area::size() const noexcept {
  std::int64_t size = 0;
  for (const Tile& tile : tiles_) size += size_of(tile);
  return size;
}

bool Area::overlaps(const Tile& tile) const noexcept {
  return std::ranges::any_of(tiles_, [&](const Tile& own) { return overlap(own, tile); });
}

Area Area::within(const Tile& tile) const {
  Area part;
  for (const Tile& own : tiles_) {
    if (overlap(own, tile)) part.insert(common(own, tile));
  }
  return part;
}

void Area::add(const Tile& tile) {
  remove(tile);
  insert(tile);
}

void Area::add(const Area& other) {
  for (const Tile& tile : other.tiles_) add(tile);
}

void Area::remove(const Tile& tile) {
  std::vector<Tile> hit;
  std::erase_if(tiles_,
                [&](const Tile& own) { return overlap(own, tile) && (hit.push_back(own), true); });
  // For each axis in turn, keep the slab that lies outside `tile` along that axis, and cut the
  // remainder along the next axis. What remains at the end lies inside `tile`.
  for (Tile& rest : hit) {
    for (std::size_t axis = 0; axis < tile.size(); ++axis) {
      Tile outside = rest;
      outside[axis] = without(rest[axis], tile[axis]);
      insert(std::move(outside));
      rest[axis] = common(rest[axis], tile[axis]);
    }
  }
}

void Area::remove(const Area& other) {
  for (const Tile& tile : other.tiles_) remove(tile);
}

void Area::insert(Tile tile) {
  if (is_empty(tile)) return;
  for (auto own = tiles_.begin(); own != tiles_.end();) {
    if (const std::optional<std::size_t> axis = only_difference(*own, tile)) {
      tile[*axis] = joined(tile[*axis], (*own)[*axis]);
      tiles_.erase(own);
      own = tiles_.begin();
    } else {
      ++own;
    }
  }
  tiles_.push_back(std::move(tile));
}

}  // namespace ferry::mpi::detail
