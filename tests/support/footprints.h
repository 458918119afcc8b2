// Random footprints, and the bytes that they stand for.
#pragma once

#include <random>
#include <vector>

#include "ferry/tensor/detail/state/footprint.h"

namespace ferry::testing {

inline std::vector<std::size_t> bytes_of(const detail::Footprint& footprint) {
  std::vector<std::size_t> bytes;
  bytes.reserve(footprint.size());
  for (std::size_t i = 0; i < footprint.width(); ++i) bytes.push_back(footprint.offset() + i);
  for (const detail::Repeat& repeat : footprint.repeats()) {
    const std::size_t inner = bytes.size();
    for (std::size_t i = inner; i < inner * repeat.count; ++i)
      bytes.push_back(bytes[i - inner] + repeat.stride);
  }
  return bytes;
}

/// Of rank 0 to 3, within `size` bytes. Some strides divide others and some are coprime.
inline detail::Footprint random_footprint(std::mt19937& random, std::size_t size) {
  const std::size_t width = 1 + random() % (random() % 8 == 0 ? size : 6);
  detail::Footprint shape({0, width});
  for (const std::size_t stride : {4, 7, 8, 24, 25, 48, 96, 100}) {
    const std::size_t room = (size - shape.hull().end) / stride + 1;
    if (stride < shape.hull().end || random() % 3 != 0 || shape.repeats().size() == 3) continue;
    shape.repeat(
        {1 + random() % (random() % 2 == 0 ? room : std::min<std::size_t>(room, 4)), stride});
  }
  return shape.at(random() % (size - shape.hull().end + 1));
}

}  // namespace ferry::testing
