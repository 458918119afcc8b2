// The shapes of pitched copies that the built-in backends tell apart.
#pragma once

#include <cstddef>
#include <utility>

#include "ferry/framework/extensions.h"

namespace ferry::detail {

/// The same copy with the widest rows and the fewest axes. If one axis is left, it is `rows`. If
/// both are, `rows` has the smaller pitch in the target. An unused axis has pitches of zero.
inline PitchedRegion simplified(PitchedRegion box) {
  PitchedRegion::Axis& rows = box.rows;
  PitchedRegion::Axis& planes = box.planes;
  if (rows.count == 1 || (planes.count > 1 && planes.target_pitch < rows.target_pitch))
    std::swap(rows, planes);
  if (planes.count == 1 || (planes.source_pitch == rows.count * rows.source_pitch &&
                            planes.target_pitch == rows.count * rows.target_pitch)) {
    rows.count *= std::exchange(planes, {}).count;
  }
  if (rows.count == 1 || (rows.source_pitch == box.width && rows.target_pitch == box.width)) {
    box.width *= rows.count;
    rows = std::exchange(planes, {});
  }
  return box;
}

/// Whether the planes of a simplified box are a whole number of rows apart on both sides, and do
/// not interleave. The 3-D copies of drivers need that.
inline bool has_stacked_planes(const PitchedRegion& box) {
  const auto stacked = [&](std::size_t row_pitch, std::size_t plane_pitch) {
    return plane_pitch % row_pitch == 0 && plane_pitch / row_pitch >= box.rows.count;
  };
  return box.planes.count == 1 || (stacked(box.rows.source_pitch, box.planes.source_pitch) &&
                                   stacked(box.rows.target_pitch, box.planes.target_pitch));
}

/// The part of `box` from `begin` to `end` along `axis`, which is `rows` or `planes`.
inline PitchedRegion part_of(PitchedRegion box, PitchedRegion::Axis PitchedRegion::* axis,
                             std::size_t begin, std::size_t end) {
  box.source_offset += begin * (box.*axis).source_pitch;
  box.target_offset += begin * (box.*axis).target_pitch;
  (box.*axis).count = end - begin;
  return box;
}

/// Cuts a simplified box of more than one row into as few boxes as possible that have one axis
/// less, and calls `visit` with each, simplified.
template <class Visit>
void for_each_layer(const PitchedRegion& box, const Visit& visit) {
  const bool by_planes = box.planes.count > 1 && box.planes.count <= box.rows.count;
  const auto axis = by_planes ? &PitchedRegion::planes : &PitchedRegion::rows;
  for (std::size_t i = 0; i < (box.*axis).count; ++i)
    visit(simplified(part_of(box, axis, i, i + 1)));
}

}  // namespace ferry::detail
