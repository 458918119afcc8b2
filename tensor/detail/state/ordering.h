// The rules that order the reads and writes of one copy.
#pragma once

#include <cstdint>
#include <span>

#include "ferry/tensor/detail/state/cell_map.h"

namespace ferry::detail {

/// What an access or a transfer does to the bytes.
struct Use {
  bool reads;
  bool writes;
};

/// What some work must wait for.
struct Dependencies {
  /// Work whose results are needed. If it fails, the waiting work fails too.
  Stamps data;
  /// Work that only has to end first. Its failure is not passed on.
  Stamps order;

  bool empty() const noexcept { return data.empty() && order.empty(); }
  /// Adds what work on `stream` must wait for. Leaves out what that stream has already waited for.
  void add(const Cell& cell, Use use, const Timeline& stream);
  /// The same for a stream that is yet to be chosen.
  void add(const Cell& cell, Use use);
  void add(const Dependencies& other);
};

inline bool has_passed(const Timeline& stream, const Stamp& stamp) noexcept {
  return stamp.timeline.get() == &stream || stamp.done();
}

inline bool has_seen_write(const Timeline& stream, const Cell& cell) noexcept {
  return (has_passed(stream, cell.write) && has_passed(stream, cell.producer)) ||
         std::ranges::any_of(cell.reads,
                             [&](const Stamp& read) { return read.timeline.get() == &stream; });
}

/// Whether work on `stream` can go ahead with no transfer and no wait.
inline bool is_ready(const Cell& cell, Use use, const Timeline& stream) noexcept {
  return (!use.reads || cell.is_current()) && has_seen_write(stream, cell) &&
         (!use.writes || std::ranges::all_of(cell.reads, [&](const Stamp& read) {
           return has_passed(stream, read);
         }));
}

/// A point on a stream, like a `Stamp` that does not own its timeline. Work on the calling thread
/// has already ended when it is recorded, so its point has no timeline.
struct Point {
  Point(Timeline& stream, std::uint64_t number) noexcept
      : timeline(stream.is_inline() ? nullptr : &stream), seq(timeline ? number : 0) {}

  Stamp stamp() const { return {timeline ? timeline->shared_from_this() : nullptr, seq}; }
  bool is(const Stamp& other) const noexcept {
    return other.timeline.get() == timeline && other.seq == seq;
  }
  bool is_covered_by(const Stamp& other) const noexcept {
    return other.timeline.get() == timeline && other.seq >= seq;
  }

  Timeline* timeline;
  std::uint64_t seq;
};

/// Whether the cell already says all that `note_read` or `note_write` would.
inline bool has_read(const Cell& cell, Point point) noexcept {
  return !point.timeline || point.is_covered_by(cell.write) ||
         std::ranges::any_of(cell.reads, [&](const Stamp& at) { return point.is_covered_by(at); });
}
inline bool has_write(const Cell& cell, Point point) noexcept {
  return cell.exclusive && point.is(cell.write) && cell.reads.empty();
}

/// Records a read. Adds to `to_settle` the earlier reads that may have ended, for the caller to
/// pass to `settle` after unlocking.
void note_read(CellMap& cells, const Footprint& bytes, Point point, Stamps& to_settle);
/// As `note_read`, for the source of a transfer, which also stops being the only copy.
void note_copied(CellMap& cells, std::span<const Footprint> pieces, Point point, Stamps& to_settle);

/// Records that the newest value is written here. The caller has made the other copies stale, and
/// the stream has waited for all earlier work on the bytes.
void note_write(CellMap& cells, const Footprint& bytes, Point point);
/// Records a transfer in its target. With `kStale`, records a write that may have left anything in
/// the bytes.
void note_arrival(CellMap& cells, std::span<const Footprint> pieces, Point point, Content content,
                  const Stamp& producer = {});

void note_stale(CellMap& cells, const Footprint& bytes);

}  // namespace ferry::detail
