#include "ferry/framework/backend.h"

#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/error.h"
#include "ferry/framework/extensions.h"

namespace ferry {

using detail::Handles;

namespace {

void check_bounds(std::size_t offset, std::size_t size, std::size_t limit, const char* side) {
  if (offset <= limit && size <= limit - offset) return;
  throw Error(ErrorCode::kInvalidArgument,
              "a copy of " + std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                  " runs past its " + side + " of " + std::to_string(limit) + " bytes");
}

}  // namespace

void check_regions(std::span<const Region> regions, std::size_t source_size,
                   std::size_t target_size) {
  for (const Region& region : regions) {
    check_bounds(region.source_offset, region.size, source_size, "source");
    check_bounds(region.target_offset, region.size, target_size, "target");
  }
}

void check_pitched(std::span<const PitchedRegion> boxes, std::size_t source_size,
                   std::size_t target_size) {
  // The bytes from the start of the first row to the end of the last, or SIZE_MAX on overflow.
  const auto reach = [](const PitchedRegion& box, std::size_t PitchedRegion::Axis::* pitch) {
    std::size_t total = box.width;
    for (const PitchedRegion::Axis& axis : {box.rows, box.planes}) {
      std::size_t step = 0;
      if (__builtin_mul_overflow(axis.count - 1, axis.*pitch, &step) ||
          __builtin_add_overflow(total, step, &total))
        return SIZE_MAX;
    }
    return total;
  };
  for (const PitchedRegion& box : boxes) {
    check_bounds(box.source_offset, reach(box, &PitchedRegion::Axis::source_pitch), source_size,
                 "source");
    check_bounds(box.target_offset, reach(box, &PitchedRegion::Axis::target_pitch), target_size,
                 "target");
  }
}

Device make_device(std::shared_ptr<IDevice> backend) {
  if (!backend) throw Error(ErrorCode::kInvalidArgument, "make_device: the backend is null");
  return Device(detail::DeviceState::create(std::move(backend)));
}

Stream make_stream(const Device& device, std::unique_ptr<IStream> backend) {
  if (!backend) throw Error(ErrorCode::kInvalidArgument, "make_stream: the backend is null");
  return Stream(Handles::state(device)->adopt(std::move(backend)));
}

void check_usable(const Stream& stream) { Handles::state(stream)->timeline->check(); }

IDevice& backend_of(const Device& device) { return Handles::state(device)->backend(); }

IStream& backend_of(const Stream& stream) { return Handles::state(stream)->timeline->backend(); }

}  // namespace ferry
