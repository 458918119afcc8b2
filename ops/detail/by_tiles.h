// Running a product by tiles, for a device that cannot hold its operands at once.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ferry/ops/detail/product.h"

namespace ferry::ops::detail {

/// The most that tensors can hold on `device`, if nobody else uses it.
std::uint64_t room_on(const Device& device);

/// Whether it is worth trying to bring all three to `device`. `Handle` is `AnyTensor` or `AnyView`.
template <class Handle>
bool may_fit(const Device& device, const Handle& a, const Handle& b, const Handle& c) {
  const std::uint64_t room = room_on(device);
  if (a.size_bytes() + b.size_bytes() + c.size_bytes() <= room) return true;
  // What is there already may be borrowed, and then takes none of the room.
  const auto needed = [&](const Handle& x) { return x.is_current(device) ? 0 : x.size_bytes(); };
  return (a.overlaps(b) ? std::max(needed(a), needed(b)) : needed(a) + needed(b)) + needed(c) <=
         room;
}

/// Runs `action`, and returns false if the device had no room for it.
template <class Action>
bool finds_room(Action action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    return false;
  }
}

/// Whether `multiply_by_tiles` can help: tiles come from the host, and so save no memory there.
bool works_by_tiles(const Device& device);

/// The inputs may overlap c. Blocks and throws as `acquire` does.
void multiply_by_tiles(const Stream& stream, const Product& product);

}  // namespace ferry::ops::detail
