#include "ferry/tensor/detail/transfer.h"

#include "ferry/backends/native/pages.h"
#include "ferry/tensor/detail/ordering.h"
#include "ferry/tensor/detail/routes.h"

namespace ferry::detail {
namespace {

void pin_host_side(const Copy& source, const Copy& target, DeviceState& runner) {
  if (!runner.pinning()) return;
  for (const Copy* copy : {&source, &target}) {
    if (!copy->device->is_host()) continue;
    Pages::of(boost::any_cast<const native::FlatBox&>(copy->block->memory)).pin(*runner.pinning());
  }
}

void gather(Dependencies& dependencies, const Site& site, const Ranges& ranges,
            const Timeline& stream, bool is_source) {
  const std::lock_guard held(site.storage.lock);
  for (const Range range : ranges) {
    dependencies.add(site.copy, site.place(range), stream, is_source, !is_source);
    if (is_source &&
        !site.copy.cells.all(site.place(range), [](const Cell& cell) { return cell.current; })) {
      throw Error(ErrorCode::kDevice, "the transfer to " + site.copy.device->name() + " failed");
    }
  }
  if (!dependencies.empty()) site.storage.crossings.crossed();
}

void stamp(const Site& source, const Site& target, const Ranges& ranges, Timeline& stream,
           Write write) {
  const std::uint64_t seq = stream.seq();
  Stamps to_mark;
  try {
    {
      const std::lock_guard held(source.storage.lock);
      for (const Range range : ranges)
        note_read(source.copy, source.place(range), stream, seq, to_mark);
    }
    const std::lock_guard held(target.storage.lock);
    for (const Range range : ranges)
      note_write(target.copy, target.place(range), stream, seq, write);
  } catch (const std::bad_alloc&) {
    stream.now().wait_quietly();  // Work that nothing remembers must not be left running.
    throw;
  }
  // Someone is about to wait for this, and must not wait for what is enqueued after it.
  if (!stream.is_inline()) to_mark.add({stream.shared_from_this(), seq});
  for (const Stamp& point : to_mark) point.try_mark();
}

}  // namespace

void transfer(const Site& source, const Site& target, const Ranges& ranges, Timeline* preferred) {
  const Route route = find_route(source.copy, target.copy);
  if (route == Route::kNone) throw_no_route(*source.copy.device, *target.copy.device);
  DeviceState& runner = runner_of(route, source.copy, target.copy);

  const bool use_preferred = preferred && preferred->device() == &runner.backend();
  // The calling thread's timeline has waited for nothing, like a stream not yet chosen.
  const Timeline& waiter = use_preferred ? *preferred : *host_state().default_stream().timeline;
  Dependencies dependencies;
  gather(dependencies, source, ranges, waiter, true);
  gather(dependencies, target, ranges, waiter, false);
  std::shared_ptr<StreamState> borrowed;
  if (!use_preferred) {
    const Lane lane = preferred && preferred->is_inline()   ? Lane::kExpress
                      : &runner == target.copy.device.get() ? Lane::kIn
                                                            : Lane::kOut;
    borrowed = runner.transfer_streams().choose(lane, dependencies.data, dependencies.order);
  }
  Timeline& stream = borrowed ? *borrowed->timeline : *preferred;

  std::vector<Region> regions;
  regions.reserve(ranges.size());
  std::size_t bytes = 0;
  for (const Range range : ranges) {
    regions.push_back({source.place(range).begin - source.copy.extent.begin,
                       target.place(range).begin - target.copy.extent.begin, range.size()});
    bytes += range.size();
  }

  pin_host_side(source.copy, target.copy, runner);
  dependencies.enqueue_on(stream);
  try {
    if (call_route(route, source.copy, target.copy, regions, stream.backend()) !=
        SyncResult::kEnqueued) {
      throw_no_route(*source.copy.device, *target.copy.device);
    }
  } catch (...) {
    stamp(source, target, ranges, stream, Write::kSpoiled);  // Some regions may be on their way.
    throw;
  }
  stamp(source, target, ranges, stream,
        &source.storage == &target.storage ? Write::kFetched : Write::kNew);
  DeviceState::count_transfer(*source.copy.device, *target.copy.device, bytes);
}

}  // namespace ferry::detail
