#include "ferry/tensor/detail/routes.h"

#include "ferry/backends/native/host.h"
#include "ferry/framework/error.h"

namespace ferry::detail {

DeviceState& host_state() {
  static DeviceState& state = *Handles::state(host());
  return state;
}

Route find_route(const Copy& source, const Copy& target) {
  if (const auto known = target.device->route_from(*source.device)) return *known;
  Route found = Route::kNone;
  for (const Route route : {Route::kSourcePushes, Route::kTargetPulls}) {
    IStream& stream = default_timeline(runner_of(route, source, target)).backend();
    if (call_route(route, source, target, {}, stream) == SyncResult::kEnqueued) {
      found = route;
      break;
    }
  }
  target.device->remember_route(*source.device, found);
  return found;
}

SyncResult call_route(Route route, const Copy& source, const Copy& target,
                      std::span<const Region> regions, IStream& stream) {
  IDevice& from = source.device->backend();
  IDevice& to = target.device->backend();
  return route == Route::kSourcePushes
             ? from.sync_out(source.block->memory, to, target.block->memory, regions, stream)
             : to.sync_in(target.block->memory, from, source.block->memory, regions, stream);
}

void throw_no_route(const DeviceState& source, const DeviceState& target) {
  throw Error(ErrorCode::kNoMemorySyncRoute,
              "no backend can copy from " + source.name() + " to " + target.name());
}

}  // namespace ferry::detail
