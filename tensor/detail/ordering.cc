#include "ferry/tensor/detail/ordering.h"

#include <bit>

namespace ferry::detail {
namespace {

constexpr std::size_t kReadersBeforePolling = 4;

void add_reader(Stamps& reads, Timeline& stream, std::uint64_t seq, Stamps& to_mark) {
  for (Stamp& read : reads) {
    if (read.timeline.get() == &stream) {
      read.seq = std::max(read.seq, seq);
      return;
    }
  }
  // Polling at each doubling keeps the list in proportion to the work in flight.
  if (reads.size() >= kReadersBeforePolling && std::has_single_bit(reads.size())) {
    reads.forget_ended();
    for (const Stamp& read : reads) to_mark.add(read);
  }
  reads.push_back({stream.shared_from_this(), seq});
}

}  // namespace

bool Dependencies::add(const Copy& copy, Range range, const Timeline& stream, bool reads,
                       bool writes) {
  bool current = true;
  copy.cells.visit(range, [&](Range, const Cell& cell) {
    current &= cell.current;
    if (!after_write(cell, stream)) (reads ? data : order).add(cell.write);
    if (!writes) return;
    for (const Stamp& read : cell.reads) {
      if (!passed(read, stream)) order.add(read);
    }
  });
  return current;
}

void Dependencies::enqueue_on(Timeline& stream) const {
  for (const Stamp& stamp : data) stream.wait(stamp, Need::kData);
  for (const Stamp& stamp : order) stream.wait(stamp, Need::kOrder);
}

void note_read(Copy& copy, Range range, Timeline& stream, std::uint64_t seq, Stamps& to_mark) {
  if (stream.is_inline()) return;
  const auto covers = [&](const Stamp& stamp) {
    return stamp.timeline.get() == &stream && stamp.seq >= seq;
  };
  copy.cells.update(
      range,
      [&](const Cell& cell) {
        return !covers(cell.write) && std::ranges::none_of(cell.reads, covers);
      },
      [&](Cell& cell) { add_reader(cell.reads, stream, seq, to_mark); });
}

void note_write(Copy& copy, Range range, Timeline& stream, std::uint64_t seq, Write write) {
  Timeline* const timeline = stream.is_inline() ? nullptr : &stream;
  if (!timeline) seq = 0;
  const bool current = write != Write::kSpoiled;
  const bool fetched = write == Write::kFetched;
  copy.cells.update(
      range,
      [&](const Cell& cell) {
        return cell.current != current || cell.fetched != fetched || !cell.reads.empty() ||
               cell.write.timeline.get() != timeline || cell.write.seq != seq;
      },
      [&](Cell& cell) {
        cell.current = current;
        cell.fetched = fetched;
        cell.reads.clear();
        cell.write.seq = seq;
        if (cell.write.timeline.get() != timeline) {
          cell.write.timeline = timeline ? timeline->shared_from_this() : nullptr;
        }
      });
}

void note_stale(Copy& copy, Range range) {
  copy.cells.update(
      range, [](const Cell& cell) { return cell.current; },
      [](Cell& cell) { cell.current = cell.fetched = false; });
}

}  // namespace ferry::detail
