#include "ferry/ops/detail/room.h"

#include <algorithm>

namespace ferry::ops::detail {

std::uint64_t room_on(const Device& device) {
  const std::uint64_t memory = device.hardware().memory_bytes;
  return std::min(device.memory_budget(), memory == 0 ? UINT64_MAX : memory);
}

void require_readable(const Device& device, const AnyView& x) {
  if (is_captured()) return;
  if (!x.is_current(host()) && !x.is_current(device)) x.read(host().new_stream()).release();
}

void refuse_for_room(const char* operation, const Device& device, const char* parts) {
  throw Error(ErrorCode::kOutOfMemory,
              std::string(operation) + ": " + device.name() +
                  " has no room for even the smallest " + parts + ", with " +
                  std::to_string(device.stats().allocated_bytes) +
                  " bytes held by tensors and a limit of " + std::to_string(room_on(device)));
}

}  // namespace ferry::ops::detail
