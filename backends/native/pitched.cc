// Copying boxes of host memory.
#include <cstring>

#include "ferry/backends/native/cpu.h"

namespace ferry::native {

void copy_pitched(const std::byte* source, std::byte* target, const PitchedRegion& box) {
  for (std::size_t plane = 0; plane < box.planes.count; ++plane) {
    const std::byte* from = source + box.source_offset + plane * box.planes.source_pitch;
    std::byte* to = target + box.target_offset + plane * box.planes.target_pitch;
    for (std::size_t row = 0; row < box.rows.count; ++row)
      std::memcpy(to + row * box.rows.target_pitch, from + row * box.rows.source_pitch, box.width);
  }
}

}  // namespace ferry::native
