// The plate of docs/tutorial.md, and the kernel that spreads heat through it.
#pragma once

#include <cstdint>
#include <iostream>
#include <string>

#include "ferry/kernels/kernels.h"

using Plate = ferry::SharedTensor<float>;
constexpr std::int64_t kSide = 1024, kMiddle = kSide / 2;
constexpr int kSteps = 100;

// The left edge is at 100 degrees, and all other cells are at 0.
inline Plate make_plate(const std::string& name) {
  Plate plate({kSide, kSide}, name);
  const auto cells = plate.write_only(ferry::host());
  for (std::int64_t i = 0; i < kSide * kSide; ++i) cells.data()[i] = i % kSide == 0 ? 100 : 0;
  return plate;
}

inline void print_temperature(const std::string& label, const Plate& plate) {
  const auto cell = plate.block({{kMiddle, kMiddle + 1}, {5, 6}}).read(ferry::host());
  std::cout << label << ": " << *cell.data() << " degrees\n";
}

// `u` has one more cell than `v` on every side, so v(i, j) lies over u(i + 1, j + 1).
FERRY_KERNEL(relax, (In(float, 2, u), Out(float, 2, v)), (i, j), {
  v(i, j) = 0.25F * (u(i, j + 1) + u(i + 2, j + 1) + u(i + 1, j) + u(i + 1, j + 2));
});

// Computes the rows [top, bottom) of `next`, apart from their first and last cells.
inline void relax_rows(const ferry::Stream& s, const Plate& now, const Plate& next,
                       std::int64_t top, std::int64_t bottom) {
  const ferry::TensorView<float> u = now.block({{top - 1, bottom + 1}});
  const ferry::TensorView<float> v = next.block({{top, bottom}, {1, kSide - 1}});
  ferry::parallel_for(s, v.shape(), relax, u, v);
}
