#include "ferry/tensor/detail/movement/pinning.h"

#include "ferry/backends/native/pages.h"

namespace ferry::detail {
namespace {

/// Adds the chunks that a box touches. Rows that are close together touch all that they span.
void add_chunks(std::vector<std::size_t>& chunks, const PitchedRegion& box, const Side& side,
                std::size_t start) {
  for (const auto axis : {&PitchedRegion::planes, &PitchedRegion::rows}) {
    if ((box.*axis).count == 1 || (box.*axis).*side.pitch <= Pages::kChunk) continue;
    for (std::size_t i = 0; i < (box.*axis).count; ++i)
      add_chunks(chunks, part_of(box, axis, i, i + 1), side, start);
    return;
  }
  const Range hull = side.hull(box);
  for (std::size_t chunk = (start + hull.begin) / Pages::kChunk;
       chunk <= (start + hull.end - 1) / Pages::kChunk; ++chunk) {
    if (chunks.empty() || chunks.back() != chunk) chunks.push_back(chunk);
  }
}

}  // namespace

bool HostEnd::is_in_one_chunk() const {
  if (!Pages::of(box)) return false;
  const Range hull = hull_in_pages();
  return hull.begin / Pages::kChunk == (hull.end - 1) / Pages::kChunk;
}

Range HostEnd::hull_in_pages() const {
  Range hull{SIZE_MAX, 0};
  regions.for_each([&](const PitchedRegion& each) { hull = hull.join(side.hull(each)); });
  const std::size_t start = box.data() - Pages::of(box)->data();
  return {start + hull.begin, start + hull.end};
}

bool HostEnd::is_in_one_pin(const IPinning& pinning) const {
  Pages* const pages = Pages::of(box);
  if (!pages || pages->is_one_pin(pinning)) return pages != nullptr;
  const Range hull = hull_in_pages();
  return pages->is_in_one_pin(pinning, hull.begin, hull.end);
}

bool HostEnd::try_to_pin(IPinning& pinning, bool urgent) const {
  Pages* const pages = Pages::of(box);
  if (!pages) return false;
  const std::size_t start = box.data() - pages->data();
  Pages::Trip trip{.start = SIZE_MAX, .bytes = regions.bytes(), .is_urgent = urgent};
  regions.for_each([&](const PitchedRegion& each) {
    trip.start = std::min(trip.start, start + each.*side.offset);
    add_chunks(trip.chunks, each, side, start);
  });
  if (!std::ranges::is_sorted(trip.chunks)) std::ranges::sort(trip.chunks);
  trip.chunks.erase(std::ranges::unique(trip.chunks).begin(), trip.chunks.end());
  return pages->pin_for(pinning, trip);
}

void HostEnd::split_at_pins() const {
  Pages* const pages = Pages::of(box);
  if (!pages || !pages->has_edges()) return;
  const Range hull = hull_in_pages();
  std::vector<std::size_t> edges = pages->edges(hull.begin, hull.end);
  for (std::size_t& edge : edges) edge -= box.data() - pages->data();
  regions.split_at(side, edges);
}

}  // namespace ferry::detail
