#include "ferry/tensor/detail/movement/routes.h"

#include "ferry/backends/native/host.h"
#include "ferry/framework/detail/checks.h"
#include "ferry/framework/error.h"

namespace ferry::detail {
namespace {

// A region takes more memory than a thin row does, so a very long list goes in several calls.
constexpr std::size_t kMostRegionsInACall = std::size_t{1} << 20;

[[noreturn]] void throw_no_route(const DeviceState& source, const DeviceState& target) {
  throw Error(ErrorCode::kNoMemorySyncRoute,
              "no backend can copy from " + source.name() + " to " + target.name());
}

bool try_runs(const Link& link, const boost::any& source, const boost::any& target,
              std::span<const Region> runs, IStream& stream) {
  IDevice& from = link.from.backend();
  IDevice& to = link.to.backend();
  return (link.route == Route::kSourcePushes
              ? from.sync_out(source, to, target, runs, stream)
              : to.sync_in(target, from, source, runs, stream)) == SyncResult::kEnqueued;
}

bool try_boxes(const Link& link, const boost::any& source, const boost::any& target,
               const Regions& regions, IStream& stream) {
  IPitchedCopies* const backend = link.runner().pitched();
  if (!backend) return false;
  std::vector<PitchedRegion> all;
  if (!regions.runs().empty())
    regions.for_each([&](const PitchedRegion& box) { all.push_back(box); });
  const std::span<const PitchedRegion> boxes = all.empty() ? regions.boxes() : all;
  return (link.route == Route::kSourcePushes
              ? backend->pitched_out(source, link.to.backend(), target, boxes, stream)
              : backend->pitched_in(target, link.from.backend(), source, boxes, stream)) ==
         SyncResult::kEnqueued;
}

Route ask_for_route(DeviceState& from, const boost::any& source, DeviceState& to,
                    const boost::any& target) {
  Route found = Route::kNone;
  for (const Route route : {Route::kSourcePushes, Route::kTargetPulls}) {
    const Link link{from, to, route};
    const std::shared_ptr<StreamState> owner = link.runner().default_stream();
    if (try_runs(link, source, target, {}, owner->timeline->backend())) {
      found = route;
      break;
    }
  }
  to.remember_route(from, found);
  return found;
}

}  // namespace

DeviceState& host_state() {
  return *once([] { return Handles::state(host()).get(); });
}

Route find_route(const Copy& source, const Copy& target) {
  if (const auto known = target.device->route_from(*source.device)) return *known;
  return ask_for_route(*source.device, source.block->memory, *target.device, target.block->memory);
}

bool copies_within(DeviceState& device) {
  if (const auto known = device.route_from(device)) return *known != Route::kNone;
  const boost::any nothing = device.backend().alloc_memory(0);
  return ask_for_route(device, nothing, device, nothing) != Route::kNone;
}

Link link_between(const Copy& source, const Copy& target) {
  const Link link{*source.device, *target.device, find_route(source, target)};
  if (link.route == Route::kNone) throw_no_route(link.from, link.to);
  return link;
}

void Link::enqueue(const boost::any& source, const boost::any& target, const Regions& regions,
                   IStream& stream) const {
  FERRY_CHECK_THAT(held_ranks == 0, "no copy is enqueued under a ranked lock");
  const auto send = [&](std::span<const Region> runs) {
    if (!try_runs(*this, source, target, runs, stream)) throw_no_route(from, to);
  };
  if (regions.boxes().empty()) return send(regions.runs());
  if (try_boxes(*this, source, target, regions, stream)) return;

  std::vector<Region> rows;
  rows.reserve(std::min(regions.rows(), kMostRegionsInACall));
  regions.for_each([&](const PitchedRegion& box) {
    for (std::size_t plane = 0; plane < box.planes.count; ++plane) {
      for (std::size_t row = 0; row < box.rows.count; ++row) {
        if (rows.size() == kMostRegionsInACall) {
          send(rows);
          rows.clear();
        }
        rows.push_back(
            {box.source_offset + plane * box.planes.source_pitch + row * box.rows.source_pitch,
             box.target_offset + plane * box.planes.target_pitch + row * box.rows.target_pitch,
             box.width});
      }
    }
  });
  send(rows);
}

}  // namespace ferry::detail
