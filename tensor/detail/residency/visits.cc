#include "ferry/tensor/detail/residency/visits.h"

namespace ferry::detail {
namespace {

/// Whether the larger footprint contains the middle of the smaller. That is not so for neighbours
/// that share only a halo, or half of their bytes.
bool mostly_the_same(const Footprint& a, const Footprint& b) {
  if (a.size() < b.size()) return mostly_the_same(b, a);
  // With an even count, the middle lies between two bytes, and both are needed.
  std::size_t low = b.offset() + (b.width() - 1) / 2;
  for (const Repeat& repeat : b.repeats()) low += (repeat.count - 1) / 2 * repeat.stride;
  const std::size_t high = b.hull().end - 1 - (low - b.offset());
  return a.overlaps(Range{low, low + 1}) && a.overlaps(Range{high, high + 1});
}

}  // namespace

void Visits::remember(std::uint64_t device, const Footprint& extent, std::uint64_t time) {
  if (!index_) index_ = std::make_unique<FootprintIndex>();
  take(device, extent);
  std::list<Visit> one{{device, extent, time}};
  one.front().self = one.begin();
  index_->insert(one.front().extent, reinterpret_cast<FootprintIndex::Id>(&one.front()));
  visits_.splice(visits_.end(), one);
}

std::optional<std::uint64_t> Visits::take(std::uint64_t device, const Footprint& extent) {
  if (!index_) return std::nullopt;
  boost::container::small_vector<const Visit*, 4> found;
  index_->find(extent, [&](FootprintIndex::Id id) {
    const auto* const visit = reinterpret_cast<const Visit*>(id);
    if (visit->device == device && mostly_the_same(visit->extent, extent)) found.push_back(visit);
    return false;
  });
  std::optional<std::uint64_t> earliest;
  for (const Visit* const visit : found) {
    earliest = std::min(earliest.value_or(UINT64_MAX), visit->time);
    index_->erase(visit->extent, reinterpret_cast<FootprintIndex::Id>(visit));
    visits_.erase(visit->self);
  }
  return earliest;
}

}  // namespace ferry::detail
