#include "ferry/tensor/detail/state/ordering.h"

#include <bit>

namespace ferry::detail {
namespace {

constexpr std::size_t kReadersBeforeSettling = 4;

void add_reader(Stamps& reads, Point point, Stamps& to_settle) {
  for (Stamp& read : reads) {
    if (read.timeline.get() != point.timeline) continue;
    read.seq = std::max(read.seq, point.seq);
    return;
  }
  if (reads.size() >= kReadersBeforeSettling) {
    reads.forget_known_ended();
    // Query the backends only each time that the list doubles. That keeps the list in proportion to
    // the work in flight.
    if (std::has_single_bit(reads.size())) {
      for (const Stamp& read : reads) to_settle.add(read);
    }
  }
  reads.push_back(point.stamp());
}

void overwrite(Cell& cell, Point point, Content content, const Stamp& producer) {
  cell.content = content;
  cell.exclusive = false;
  cell.producer = producer;
  cell.reads.clear();
  // Taking a new reference to the same timeline would cost two atomic operations.
  if (cell.write.timeline.get() != point.timeline) cell.write = point.stamp();
  cell.write.seq = point.seq;
}

}  // namespace

void Dependencies::add(const Cell& cell, Use use, const Timeline& stream) {
  if (!has_seen_write(stream, cell)) {
    if (!has_passed(stream, cell.write)) (use.reads ? data : order).add(cell.write);
    if (use.reads && !has_passed(stream, cell.producer)) data.add(cell.producer);
  }
  if (!use.writes) return;
  for (const Stamp& read : cell.reads) {
    if (!has_passed(stream, read)) order.add(read);
  }
}

void Dependencies::add(const Cell& cell, Use use) {
  if (!cell.write.done()) (use.reads ? data : order).add(cell.write);
  if (use.reads && !cell.producer.done()) data.add(cell.producer);
  if (!use.writes) return;
  for (const Stamp& read : cell.reads) order.add(read);
}

void Dependencies::add(const Dependencies& other) {
  for (const Stamp& stamp : other.data) data.add(stamp);
  for (const Stamp& stamp : other.order) order.add(stamp);
}

void note_read(CellMap& cells, const Footprint& bytes, Point point, Stamps& to_settle) {
  if (!point.timeline) return;
  cells.update(
      {&bytes, 1}, [&](const Cell& cell) { return !has_read(cell, point); },
      [&](Cell& cell) { add_reader(cell.reads, point, to_settle); });
}

void note_copied(CellMap& cells, std::span<const Footprint> pieces, Point point,
                 Stamps& to_settle) {
  cells.update(
      pieces, [&](const Cell& cell) { return cell.exclusive || !has_read(cell, point); },
      [&](Cell& cell) {
        cell.exclusive = false;
        if (!has_read(cell, point)) add_reader(cell.reads, point, to_settle);
      });
}

void note_write(CellMap& cells, const Footprint& bytes, Point point) {
  cells.update(
      {&bytes, 1}, [&](const Cell& cell) { return !has_write(cell, point); },
      [&](Cell& cell) {
        overwrite(cell, point, Content::kHeld, {});
        cell.exclusive = true;
      });
}

void note_arrival(CellMap& cells, std::span<const Footprint> pieces, Point point, Content content,
                  const Stamp& producer) {
  cells.update(
      pieces, [](const Cell&) { return true; },
      [&](Cell& cell) { overwrite(cell, point, content, producer); });
}

void note_stale(CellMap& cells, const Footprint& bytes) {
  cells.update(
      {&bytes, 1}, [](const Cell& cell) { return cell.content != Content::kStale; },
      [](Cell& cell) {
        cell.content = Content::kStale;
        cell.exclusive = false;
        cell.producer = {};
      });
}

}  // namespace ferry::detail
