// The rules that order reads and writes of one copy. All need the storage's lock.
#pragma once

#include <cstdint>

#include "ferry/tensor/detail/copy.h"

namespace ferry::detail {

/// What a stream must wait for.
struct Dependencies {
  Stamps data;
  Stamps order;

  bool empty() const noexcept { return data.empty() && order.empty(); }
  /// Adds what `stream` needs before it reads the range, overwrites it, or both. Returns whether it
  /// is all current.
  bool add(const Copy& copy, Range range, const Timeline& stream, bool reads, bool writes);
  /// Call without the storage's lock.
  void enqueue_on(Timeline& stream) const;
};

inline bool passed(const Stamp& stamp, const Timeline& stream) noexcept {
  return stamp.timeline.get() == &stream || stamp.done();
}

inline bool after_write(const Cell& cell, const Timeline& stream) noexcept {
  return passed(cell.write, stream) || std::ranges::any_of(cell.reads, [&](const Stamp& read) {
           return read.timeline.get() == &stream;
         });
}

/// Whether `stream` can go ahead with no transfer and no wait: the hot path's whole test.
inline bool is_ready(const Copy& copy, Range range, const Timeline& stream, bool reads,
                     bool writes) {
  return copy.cells.all(range, [&](const Cell& cell) {
    return (cell.current || !reads) && after_write(cell, stream) &&
           (!writes || std::ranges::all_of(
                           cell.reads, [&](const Stamp& read) { return passed(read, stream); }));
  });
}

/// `to_mark` gets the stamps that need an event before they can be forgotten.
void note_read(Copy& copy, Range range, Timeline& stream, std::uint64_t seq, Stamps& to_mark);

enum class Write {
  kNew,      // The newest value is made here.
  kFetched,  // It is brought from another copy.
  kSpoiled,  // The bytes may have been changed to anything.
};

/// `stream` must have waited for all earlier work on the range.
void note_write(Copy& copy, Range range, Timeline& stream, std::uint64_t seq, Write write);

void note_stale(Copy& copy, Range range);

}  // namespace ferry::detail
