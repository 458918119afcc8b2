#include "ferry/tensor/detail/copy.h"

#include "ferry/framework/detail/thread.h"
#include "ferry/tensor/detail/eviction.h"
#include "ferry/tensor/detail/hidden_wait.h"

namespace ferry::detail {

Copy::Copy(Storage& storage, DeviceState& device, Range extent, Timeline& stream,
           Residents::Search& search)
    : storage(storage),
      device(device.shared_from_this()),
      extent(extent),
      cells(extent, {}),
      block(device.pool().allocate(extent.size(), stream, search)) {
  bytes = block->size;
  cells.update(
      extent, [](const Cell&) { return true; },
      [&](Cell& cell) { cell.reads = std::move(block->busy); });
  block->busy.clear();
}

Copy::Copy(Storage& storage, DeviceState& device, std::unique_ptr<Block> memory,
           std::shared_ptr<const void> owner)
    : storage(storage),
      device(device.shared_from_this()),
      extent{0, memory->size},
      cells(extent, {}),
      block(std::move(memory)),
      borrowed(true),
      owner(std::move(owner)) {}

Copy::~Copy() {
  device->pool().residents().remove(*this);
  finish_work();
  if (!borrowed) device->pool().free(std::move(block));
}

void Copy::finish_work() noexcept {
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
  if (borrowed && !std::ranges::all_of(block->busy, &Stamp::done)) wait_for_work();
}

void Copy::wait_for_work() noexcept {
  const auto wait = [](const Stamps& work) {
    for (const Stamp& stamp : work) stamp.wait_quietly();
  };
  try {
    // A stream's own function cannot wait for that stream.
    if (Timeline::inside_function())
      return start_thread([wait, work = block->busy, kept = owner] { wait(work); });
  } catch (...) {  // Ignored: it waits for what it can.
  }
  const HiddenWait waiting;
  wait(block->busy);
}

Resident::Status Copy::status() { return eviction_status(*this); }

std::function<bool()> Copy::begin_eviction() { return detail::begin_eviction(*this); }

std::string Copy::describe() const { return storage.describe(extent); }

Ranges Copy::take_current(Ranges& ranges) const {
  if (ranges.empty() || (extent.contains(hull(ranges)) && cells.size() <= ranges.size() &&
                         cells.all(hull(ranges), [](const Cell& cell) { return cell.current; }))) {
    return std::exchange(ranges, {});
  }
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

Ranges Copy::stale(const Ranges& ranges) const {
  Ranges found;
  for (const Range range : ranges) {
    cells.visit(range, [&](Range piece, const Cell& cell) {
      if (!cell.current) append(found, piece);
    });
  }
  return found;
}

void Copy::forget_failed_fetches(Range range) {
  // Most often all have succeeded, and the cells need not be looked at.
  fetches.forget_done();
  if (fetches.empty()) return;
  cells.update(
      range,
      [](const Cell& cell) {
        return cell.current && cell.fetched && cell.write.poll() == Progress::kFailed;
      },
      [](Cell& cell) { cell.current = false; });
}

}  // namespace ferry::detail
