#include "ferry/tensor/detail/residency/departed.h"

#include "ferry/backends/native/flat_box.h"
#include "ferry/tensor/detail/movement/routes.h"

namespace ferry::detail {
namespace {

struct Departed {
  std::shared_ptr<DeviceState> device;
  // Declared after `device`, so that its memory is freed first.
  std::shared_ptr<Handover> handover;
  Footprint extent;
};

std::vector<Departed> departed_from(Storage& storage, const Footprint& bytes) {
  std::vector<Departed> found;
  Storage::Locked(storage)->copies.visit(bytes, [&](const Copy& copy) {
    if (!copy.has_memory()) found.push_back({copy.device, copy.handover, copy.extent});
  });
  return found;
}

bool has_failed(const Handover& handover) {
  for (const Stamp& save : handover.saves()) save.refresh();
  return handover.has_failed();
}

boost::any rescue(Handover& handover, DeviceState& device) {
  return handover.rescue([&](const boost::any& memory, std::size_t size) {
    boost::any rescued = native::FlatBox(size);
    // Use a new stream, because the core's own streams may be the ones that have failed.
    const std::unique_ptr<IStream> stream = device.backend().create_stream();
    const Region all{0, 0, size};
    device.backend().sync_out(memory, host_state().backend(), rescued, {&all, 1}, *stream);
    stream->synchronize();
    DeviceState::count_transfer(device, host_state(), size);
    return rescued;
  });
}

}  // namespace

void forget_departed(Storage& storage) {
  std::vector<std::unique_ptr<Copy>> gone;  // Destroyed after the lock is released.
  const Storage::Locked ledger(storage);
  const Copies finished = ledger->copies.finished_departures();
  gone.reserve(finished.size());
  for (Copy* const copy : finished) {
    // Keep a rescued copy while any chore is open, because a fetch may have chosen it as a source.
    if (!copy->has_memory() || !ledger->claims.find(ClaimTable::Kind::kChore, copy->extent,
                                                    [](const Claim&) { return true; }))
      gone.push_back(ledger->copies.remove(*copy));
  }
}

bool rescue_departed(Storage& storage, const Footprint& bytes) {
  bool any = false;
  for (const Departed& departed : departed_from(storage, bytes)) {
    if (!has_failed(*departed.handover)) continue;
    any = true;
    auto block = std::make_unique<Block>();
    block->memory = rescue(*departed.handover, *departed.device);
    block->size = departed.extent.size();
    const Storage::Locked ledger(storage);
    ledger->copies.visit(departed.extent, [&](Copy& copy) {
      // Another thread may have rescued it first.
      if (copy.handover == departed.handover)
        ledger->copies.rescue(copy, host_state().shared_from_this(), std::move(block));
    });
  }
  return any;
}

void finish_departures(Storage& storage, const DeviceState& device) {
  const Footprint whole = Range{0, storage.size()};
  for (const Departed& departed : departed_from(storage, whole)) {
    if (departed.device.get() != &device) continue;
    for (const Stamp& save : departed.handover->saves()) save.host_wait(Need::kOrder);
  }
  rescue_departed(storage, whole);
  forget_departed(storage);
}

Stamps inherited_saves(Copy& copy) {
  Handovers inherited;
  {
    const Storage::Locked ledger(copy.storage);
    copy.inherited.forget_settled();
    inherited = copy.inherited;
  }
  Stamps saves;
  for (const std::shared_ptr<Handover>& handover : inherited) {
    // A block can have a long line of earlier owners. To save backend calls, query only the oldest,
    // and those whose stream is known to have failed.
    const bool is_suspect = handover == inherited.front() ||
                            std::ranges::any_of(handover->saves(), [](const Stamp& save) {
                              return save.timeline->failed();
                            });
    if (is_suspect && has_failed(*handover)) {
      rescue(*handover, *copy.device);
    } else {
      for (const Stamp& save : handover->saves()) saves.add(save);
    }
  }
  return saves;
}

}  // namespace ferry::detail
