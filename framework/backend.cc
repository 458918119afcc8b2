#include "ferry/framework/backend.h"

#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/error.h"

namespace ferry {

using detail::Handles;

void check_regions(std::span<const Region> regions, std::size_t source_size,
                   std::size_t target_size) {
  const auto check = [](std::size_t offset, std::size_t size, std::size_t limit, const char* side) {
    if (offset > limit || size > limit - offset) {
      throw Error(ErrorCode::kInvalidArgument, "a copy of " + std::to_string(size) +
                                                   " bytes at offset " + std::to_string(offset) +
                                                   " runs past its " + side + " of " +
                                                   std::to_string(limit) + " bytes");
    }
  };
  for (const Region& region : regions) {
    check(region.source_offset, region.size, source_size, "source");
    check(region.target_offset, region.size, target_size, "target");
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
