// Transposing a square of vectors in registers, for the code that kernels.h describes.
#pragma once

#include <utility>

namespace ferry::ops::cpu {

/// Swaps the corners of each square that has sides of 2 kSide, and then of each smaller one.
template <int kSide, class Row, int kCount, int... kLane>
[[gnu::always_inline]] static inline void swap_corners(Row (&x)[kCount],
                                                       std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) {
    if ((i & kSide) != 0) continue;
    const Row top = x[i], bottom = x[i + kSide];
    x[i] = __builtin_shufflevector(top, bottom,
                                   ((kLane & kSide) != 0 ? kCount + kLane - kSide : kLane)...);
    x[i + kSide] = __builtin_shufflevector(
        top, bottom, ((kLane & kSide) != 0 ? kCount + kLane : kLane + kSide)...);
  }
  if constexpr (kSide > 1) swap_corners<kSide / 2>(x, lanes);
}

template <class Row, int kCount>
[[gnu::always_inline]] static inline void transpose(Row (&x)[kCount]) {
  swap_corners<kCount / 2>(x, std::make_integer_sequence<int, kCount>());
}

}  // namespace ferry::ops::cpu
