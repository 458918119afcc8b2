#include "ferry/mpi/detail/history.h"

#include <algorithm>

#include "ferry/framework/error.h"
#include "ferry/mpi/detail/hash.h"
#include "ferry/mpi/detail/sorted.h"

namespace ferry::mpi::detail {

template <class Visitor>
Area Past::trace(std::optional<int> reader, Area wanted, Visitor visitor) const {
  for (const PastAccess* access : accesses_) {
    const Distribution& layout = *access->layout;
    if (!wanted.overlaps(layout.bounds())) continue;
    if (access->writes) {
      visitor(layout, wanted);
      layout.remove_from(wanted);
    } else if (reader) {
      wanted.remove(layout.share_of(*reader).used);
    }
  }
  return wanted;
}

void Past::require_written(const Distribution& read) const {
  constexpr int kMostNamed = 8;
  Area doubtful(read.bounds());
  for (const PastAccess* access : accesses_) {
    if (access->layout->hash() == read.hash()) return;
    if (access->layout->is_solid()) doubtful.remove(access->layout->bounds());
  }
  // Each rank checks every rank's share that may be unwritten, so that all throw or none does.
  std::string ranks, example;
  int count = 0;
  for (const int rank : read.ranks_near(doubtful)) {
    const Area missing = trace(std::nullopt, read.share_of(rank).used, [](const auto&...) {});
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

Tile Past::around_writes_of(int rank, std::size_t axes) const {
  Tile around(axes);
  for (const PastAccess* access : accesses_) {
    const Tile frame = access->writes ? access->layout->share_of(rank).frame : Tile(axes);
    if (is_empty(frame)) continue;
    for (std::size_t axis = 0; axis < axes; ++axis)
      around[axis] = joined(around[axis], frame[axis]);
  }
  return around;
}

std::vector<int> Past::senders_to(int rank, const Distribution& read) const {
  std::vector<int> found;
  trace(rank, read.share_of(rank).used, [&](const Distribution& write, const Area& rest) {
    const std::vector<int> near = write.ranks_near(rest);
    found.insert(found.end(), near.begin(), near.end());
  });
  std::erase(found, rank);
  return sorted_unique(std::move(found));
}

std::vector<int> Past::receivers_from(int rank, const Distribution& read) const {
  std::vector<int> found = read.ranks_near(Area(around_writes_of(rank, read.shape().rank())));
  std::erase(found, rank);
  return found;
}

Area Past::written_by(int writer, std::optional<int> reader, Area wanted) const {
  Area found;
  trace(reader, std::move(wanted), [&](const Distribution& write, const Area& rest) {
    const Area written = write.share_of(writer).used;
    for (const Tile& tile : written.tiles()) found.add(rest.within(tile));
  });
  return found;
}

Area Past::between(int sender, int receiver, const Distribution& read) const {
  // Look only at the region around the sender's writes, so that the work does not grow with the
  // number of other writers.
  const Tile around = around_writes_of(sender, read.shape().rank());
  return written_by(sender, receiver, read.share_of(receiver).used.within(around));
}

Area Past::last_written_by(int rank, Area area) const {
  return written_by(rank, std::nullopt, std::move(area));
}

void History::add(const SharedDistribution& layout, bool writes) {
  if (is_empty(layout->bounds())) return;
  // Drop the accesses that this one makes redundant: an earlier one with the same layout (unless a
  // read follows a write), or one that this write covers. A loop then returns to the same list.
  for (const std::size_t time : index_.near(layout->bounds())) {
    const PastAccess& old = accesses_.at(time);
    if (old.layout->hash() == layout->hash()
            ? writes || !old.writes
            : writes && layout->is_solid() && holds(layout->bounds(), old.layout->bounds()))
      erase(time);
  }
  accesses_.emplace(now_, PastAccess{layout, writes});
  index_.insert(layout->bounds(), now_++);
}

void History::forget_reads() {
  for (auto next = accesses_.begin(); next != accesses_.end();) {
    if (const auto access = next++; !access->second.writes) erase(access->first);
  }
}

void History::erase(std::size_t time) {
  index_.erase(accesses_.at(time).layout->bounds(), time);
  accesses_.erase(time);
}

Past History::of(const Tile& box) const {
  std::vector<const PastAccess*> found;
  const std::vector<std::size_t> times = index_.near(box);
  Area rest(box);
  for (auto time = times.rbegin(); time != times.rend() && !rest.empty(); ++time) {
    const PastAccess& access = accesses_.at(*time);
    if (!rest.overlaps(access.layout->bounds())) continue;
    found.push_back(&access);
    if (access.writes && access.layout->is_solid()) rest.remove(access.layout->bounds());
  }
  return Past(std::move(found));
}

std::uint64_t History::hash() const noexcept {
  std::uint64_t hash = 0;
  for (const auto& [time, access] : accesses_)
    hash = mix(hash, access.layout->hash(), access.writes);
  return hash;
}

}  // namespace ferry::mpi::detail
