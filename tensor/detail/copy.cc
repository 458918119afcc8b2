#include "ferry/tensor/detail/copy.h"

namespace ferry::detail {

Copy::Copy(DeviceState& device, Range extent, Timeline& stream)
    : device(device.shared_from_this()),
      extent(extent),
      cells(extent, {}),
      block(device.pool().allocate(extent.size(), stream)) {
  cells.update(
      extent, [](const Cell&) { return true; },
      [&](Cell& cell) { cell.reads = std::move(block->busy); });
  block->busy.clear();
}

Copy::~Copy() {
  const auto hand_over = [&](const Stamp& stamp) {
    try {
      block->busy.add(stamp);
    } catch (const std::bad_alloc&) {
      stamp.wait_quietly();
    }
  };
  cells.visit(extent, [&](Range, const Cell& cell) {
    hand_over(cell.write);
    for (const Stamp& read : cell.reads) hand_over(read);
  });
  device->pool().free(std::move(block));
}

Ranges Copy::take_current(Ranges& ranges) const {
  Ranges taken;
  Ranges left;
  for (const Range range : ranges) {
    std::size_t at = range.begin;
    cells.visit(range, [&](Range piece, const Cell& cell) {
      if (!cell.current) return;
      if (at < piece.begin) append(left, {at, piece.begin});
      append(taken, piece);
      at = piece.end;
    });
    if (at < range.end) append(left, {at, range.end});
  }
  ranges = std::move(left);
  return taken;
}

void Copy::forget_failed_fetches(Range range) {
  cells.update(
      range,
      [](const Cell& cell) {
        return cell.current && cell.fetched && cell.write.poll() == Progress::kFailed;
      },
      [](Cell& cell) { cell.current = false; });
}

}  // namespace ferry::detail
