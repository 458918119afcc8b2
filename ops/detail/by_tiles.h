// Running a product by tiles, for a device that cannot hold its operands at once.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ferry/ops/detail/product.h"
#include "ferry/ops/detail/room.h"

namespace ferry::ops::detail {

/// Whether it is worth trying to bring all three to `device`. `Handle` is `AnyTensor` or `AnyView`.
template <class Handle>
bool may_fit(const Device& device, const Handle& a, const Handle& b, const Handle& c) {
  const std::uint64_t room = room_on(device);
  if (a.size_bytes() + b.size_bytes() + c.size_bytes() <= room) return true;
  // An operand that is already on the device may be borrowed memory, which no budget counts.
  const auto needed = [&](const Handle& x) { return x.is_current(device) ? 0 : x.size_bytes(); };
  return (a.overlaps(b) ? std::max(needed(a), needed(b)) : needed(a) + needed(b)) + needed(c) <=
         room;
}

/// Whether `multiply_by_tiles` can help on `device`. Tiles are uploaded from the host's copy, so
/// they cannot save memory on the host itself.
bool works_by_tiles(const Device& device);

/// The inputs may overlap c. Blocks and throws as `acquire` does.
void multiply_by_tiles(const Stream& stream, const Product& product);

}  // namespace ferry::ops::detail
