// Products of bfloat16 on Intel's AMX, which is several times as fast as its vectors. It is built
// as kernels.h explains.
#pragma once

#include "ferry/ops/host/products.h"

namespace ferry::ops::cpu {

/// A corner of a factor: 16 rows or columns, and 32 terms.
struct alignas(64) AmxTile {
  std::uint32_t pairs[16][16];
};

/// The tiles that `amx_product` packs its factors into.
constexpr std::int64_t amx_tiles(std::int64_t n, std::int64_t k) {
  return 2 * ((n + 31) / 32 + 1) * ((k + 31) / 32);
}

/// c += alpha op(a) op(b), where b is bfloat16 and should fit the second-level cache. So is a, or
/// it is float32 and not transposed, and is rounded. Numbers below 2^-126 count as 0.
void amx_product(std::int64_t m, std::int64_t n, std::int64_t k, float alpha, Factor a, Factor b,
                 Matrix<float> c, AmxTile* room);

}  // namespace ferry::ops::cpu
