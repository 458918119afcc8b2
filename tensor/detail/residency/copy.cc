#include "ferry/tensor/detail/residency/copy.h"

#include "ferry/framework/detail/thread_pool.h"
#include "ferry/tensor/detail/claims/hidden_wait.h"
#include "ferry/tensor/detail/residency/residents.h"
#include "ferry/tensor/detail/storage.h"
#include "ferry/tensor/detail/wraps/wrap.h"

namespace ferry::detail {

Copy::Copy(Storage& storage, DeviceState& device, Footprint extent, std::unique_ptr<Block>& memory)
    : kind(Kind::kPooled),
      is_window(extent.width() != storage.size()),
      device(device.shared_from_this()),
      residents(Residents::of(device)),
      extent(std::move(extent)),
      storage(storage),
      block_size(memory->size),
      cells_(storage.size()) {
  // Record the previous owner's work as reads, so that any write to this copy waits for it.
  cells_.update(
      {&this->extent, 1}, [&](const Cell&) { return !memory->busy.empty(); },
      [&](Cell& cell) {
        // Only a window's update can throw. It copies the list, so that the block is intact if it
        // does.
        is_window ? void(cell.reads = memory->busy) : void(cell.reads = std::move(memory->busy));
      });
  block = std::move(memory);
  block->busy.clear();
  inherited.swap(block->handovers);
  inherited.forget_settled();
}

Copy::Copy(Storage& storage, DeviceState& device, Kind kind, std::unique_ptr<Block> memory,
           std::shared_ptr<const void> owner)
    : kind(kind),
      device(device.shared_from_this()),
      block(std::move(memory)),
      residents(Residents::of(device)),
      extent(Range{0, storage.size()}),
      storage(storage),
      block_size(storage.size()),
      cells_(storage.size()),
      owner_(std::move(owner)) {}

Copy::~Copy() {
  if (kind != Kind::kRescued) residents.remove(*this);
  handover.reset();  // It may hold memory, which must go before its device.
  if (!block) return;
  finish_work();
  wrap.reset();  // Only now, because its aliases find that work through the wrap.
  if (kind == Kind::kPooled || kind == Kind::kEvicting) {
    block->handovers.swap(inherited);
    device->pool().free(std::move(block));
  }
  block.reset();  // It refers to the user's memory, so it must go before `owner_` does.
}

void Copy::forget_decided_saves() noexcept {
  const auto forget = [](Stamps& stamps, bool failed_too) {
    const auto goes = [&](const Stamp& stamp) {
      return stamp.done() || (failed_too && stamp.failed());
    };
    stamps.erase(std::remove_if(stamps.begin(), stamps.end(), goes), stamps.end());
  };
  forget(relays, true);
  forget(saves, relays.empty());
  if (saves.empty()) relays.clear();
}

Stamps Copy::work() const {
  Stamps all;
  cells_.all(extent, [&](const Cell& cell) {
    all.add(cell.write);
    for (const Stamp& read : cell.reads) all.add(read);
    return true;
  });
  return all;
}

void Copy::finish_work() noexcept {
  const auto leave_on_block = [&](const Stamp& stamp) {
    try {
      block->busy.add(stamp);
    } catch (const std::bad_alloc&) {
      stamp.wait_quietly();
    }
  };
  {
    const Wrap::Lock aliases_look = wrap ? Wrap::lock() : Wrap::Lock();
    cells_.for_each([&](const Cell& cell) {
      leave_on_block(cell.write);
      for (const Stamp& read : cell.reads) leave_on_block(read);
    });
  }
  if ((is_borrowed() || kind == Kind::kRescued) && !std::ranges::all_of(block->busy, &Stamp::done))
    wait_for_work();
}

void Copy::wait_for_work() noexcept {
  const auto wait = [](const Stamps& work) {
    for (const Stamp& stamp : work) stamp.wait_quietly();
  };
  try {
    // A stream's own function cannot wait for that stream.
    if (Timeline::inside_function()) {
      return run_in_pool(
          [wait, work = block->busy, memory = block->memory, owner = owner_] { wait(work); });
    }
  } catch (...) {  // Ignored: it waits for what it can.
  }
  const HiddenWait waiting;
  wait(block->busy);
}

}  // namespace ferry::detail
