#include "ferry/mpi/detail/history.h"

#include <algorithm>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {

void History::add(const SharedDistribution& layout, bool writes) {
  // An entry goes once a later one says all that it did. A loop thus comes back to the same list.
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.layout->hash() == layout->hash()) return writes || !entry.writes;
    return writes && layout->is_solid() && holds(layout->bounds(), entry.layout->bounds());
  });
  entries_.push_back({layout, writes});
}

std::uint64_t History::hash() const noexcept {
  std::uint64_t hash = 0;
  for (const Entry& entry : entries_) hash = mix(hash, entry.layout->hash(), entry.writes);
  return hash;
}

template <class Visitor>
void History::trace(int reader, Area wanted, Visitor visitor) const {
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && !wanted.empty(); ++entry) {
    const Distribution& layout = *entry->layout;
    if (!wanted.overlaps(layout.bounds())) continue;
    if (entry->writes) {
      visitor(layout, wanted);
      layout.remove_from(wanted);
    } else {
      wanted.remove(layout.share_of(reader).used);
    }
  }
}

Area History::unwritten(Area area) const {
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && !area.empty(); ++entry) {
    if (entry->writes) entry->layout->remove_from(area);
  }
  return area;
}

void History::require_written(const Distribution& read) const {
  constexpr int kMostNamed = 8;
  Area doubtful(read.bounds());
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && !doubtful.empty(); ++entry) {
    if (entry->layout->hash() == read.hash()) return;
    if (entry->layout->is_solid()) doubtful.remove(entry->layout->bounds());
  }
  // Every rank looks at every share that is in doubt, so that all of them throw or none does.
  std::string ranks, example;
  int count = 0;
  for (const int rank : read.ranks_near(doubtful)) {
    const Area missing = unwritten(read.share_of(rank).used);
    if (missing.empty()) continue;
    if (count == 0) example = to_string(missing.tiles().front());
    if (++count > kMostNamed) break;
    ranks += (count == 1 ? "" : ", ") + std::to_string(rank);
  }
  if (count == 0) return;
  throw Error(ErrorCode::kUninitialized,
              (count == 1 ? "rank " : "ranks ") + ranks + (count > kMostNamed ? " and more" : "") +
                  " would read elements that nobody wrote, such as " + example);
}

Tile History::written_by(int rank, std::size_t axes) const {
  Tile around(axes);
  for (const Entry& entry : entries_) {
    const Tile frame = entry.writes ? entry.layout->share_of(rank).frame : Tile(axes);
    if (is_empty(frame)) continue;
    for (std::size_t axis = 0; axis < axes; ++axis)
      around[axis] = joined(around[axis], frame[axis]);
  }
  return around;
}

std::vector<int> History::senders_to(int rank, const Distribution& read) const {
  std::vector<int> found;
  trace(rank, read.share_of(rank).used, [&](const Distribution& write, const Area& rest) {
    const std::vector<int> near = write.ranks_near(rest);
    found.insert(found.end(), near.begin(), near.end());
  });
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  std::erase(found, rank);
  return found;
}

std::vector<int> History::receivers_from(int rank, const Distribution& read) const {
  std::vector<int> found = read.ranks_near(Area(written_by(rank, read.shape().rank())));
  std::erase(found, rank);
  return found;
}

Area History::between(int sender, int receiver, const Distribution& read) const {
  Area moving;
  // Starting from the sender's own surroundings keeps all other writers out of the sums.
  const Tile around = written_by(sender, read.shape().rank());
  trace(receiver, read.share_of(receiver).used.within(around),
        [&](const Distribution& write, const Area& rest) {
          const Area written = write.share_of(sender).used;
          for (const Tile& tile : written.tiles()) moving.add(rest.within(tile));
        });
  return moving;
}

}  // namespace ferry::mpi::detail
