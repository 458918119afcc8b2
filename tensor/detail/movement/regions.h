// What a transfer copies, as offsets in the two blocks of memory.
#pragma once

#include <span>

#include "ferry/backends/native/detail/box_shapes.h"
#include "ferry/tensor/detail/state/footprint.h"

namespace ferry::detail {

using Axes = boost::container::small_vector<PitchedRegion::Axis, 4>;

/// Picks the source's or the target's fields of a box.
struct Side {
  static const Side kSource, kTarget;

  /// From the box's first byte on this side to its last.
  Range hull(const PitchedRegion& box) const noexcept {
    return {box.*offset, box.*offset + (box.planes.count - 1) * (box.planes.*pitch) +
                             (box.rows.count - 1) * (box.rows.*pitch) + box.width};
  }

  std::size_t PitchedRegion::* offset;
  std::size_t PitchedRegion::Axis::* pitch;
};

inline constexpr Side Side::kSource{&PitchedRegion::source_offset,
                                    &PitchedRegion::Axis::source_pitch};
inline constexpr Side Side::kTarget{&PitchedRegion::target_offset,
                                    &PitchedRegion::Axis::target_pitch};

class Regions {
 public:
  /// The regions that are contiguous on both sides.
  std::span<const Region> runs() const noexcept { return {runs_.data(), runs_.size()}; }
  std::span<const PitchedRegion> boxes() const noexcept { return boxes_; }
  bool empty() const noexcept { return bytes_ == 0; }
  std::size_t bytes() const noexcept { return bytes_; }
  /// The total number of contiguous stretches, in runs and boxes together.
  std::size_t rows() const noexcept { return rows_; }

  /// Calls `visitor` with every run and box, each as a `PitchedRegion`.
  template <class Visitor>
  void for_each(Visitor visitor) const {
    for (const Region& run : runs_)
      visitor(PitchedRegion{run.source_offset, run.target_offset, run.size});
    for (const PitchedRegion& box : boxes_) visitor(box);
  }

  void clear() noexcept;
  void add(const Region& run) {
    runs_.push_back(run);
    bytes_ += run.size;
    ++rows_;
  }
  void add(const PitchedRegion& box);
  /// Adds `run`, repeated along any number of axes in any order.
  void add(Region run, Axes axes);
  /// Adds the copy of `pieces` between two blocks with the extents `source` and `target`. A piece's
  /// offset in the target's storage is less by `shift` than in the source's.
  void add(const Pieces& pieces, const Footprint& source, const Footprint& target,
           std::size_t shift = 0);

  /// Splits each region that crosses one of `edges`, which are sorted offsets on `side`.
  void split_at(const Side& side, std::span<const std::size_t> edges);

 private:
  void add_piece(const Footprint& piece, const Footprint& source, const Footprint& target,
                 std::size_t shift);
  void add_repeated(const PitchedRegion& box, std::span<const PitchedRegion::Axis> outer);
  void add_split(const PitchedRegion& box, const Side& side, std::span<const std::size_t> edges);

  boost::container::small_vector<Region, 2> runs_;
  std::vector<PitchedRegion> boxes_;
  std::size_t bytes_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace ferry::detail
