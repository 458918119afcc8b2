#include "ferry/ops/host/matrix_unit.h"

#ifdef __x86_64__

#include <immintrin.h>

#include "ferry/ops/host/transpose.h"

namespace ferry::ops::cpu {
namespace {

using std::int64_t;
using Pairs [[gnu::vector_size(64)]] = std::uint32_t;  // Of neighbouring terms.

/// All eight of the unit's registers have 16 rows of 64 bytes.
struct alignas(64) Configuration {
  std::uint8_t palette = 1, reserved[15] = {};
  std::uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr Configuration kConfiguration;

/// GCC does not know that the unit's loads and stores touch memory.
void fence() { asm volatile("" ::: "memory"); }

/// The first `count` of 32 lanes, which may be none or more than all.
std::uint32_t first_lanes(int64_t count) {
  return count <= 0 ? 0 : count >= 32 ? ~0U : (1U << count) - 1;
}

/// 16 pairs from one stored row.
[[gnu::always_inline]] inline Pairs load_along(const Factor& x, int64_t at, std::uint32_t terms) {
  if (x.stored == Stored::kBFloat16)
    return (Pairs)_mm512_maskz_loadu_epi16(terms, static_cast<const std::uint16_t*>(x.data) + at);
  const float* const from = static_cast<const float*>(x.data) + at;
  return (Pairs)_mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(terms >> 16, from + 16),
                                    _mm512_maskz_loadu_ps(terms, from));
}

/// The low halves of 16 pairs, from one stored row.
[[gnu::always_inline]] inline Pairs load_across(const Factor& x, int64_t at, std::uint32_t lines) {
  return (Pairs)_mm512_cvtepu16_epi32(
      _mm256_maskz_loadu_epi16(lines, static_cast<const std::uint16_t*>(x.data) + at));
}

/// Packs 16 lines from `first` on, which are rows of a or columns of b, into every second tile. A
/// tile of a has a line in each of its rows, and one of b a pair of terms. What lies beyond the
/// factor becomes 0.
template <bool kIsRight>
void pack(const Factor x, int64_t first, int64_t lines, int64_t k, AmxTile* tiles) {
  const bool stores_lines = x.transposed == kIsRight;
  for (int64_t term = 0; term < k; term += 32, tiles += 2) {
    const std::uint32_t terms = first_lanes(k - term), own = first_lanes(lines - first);
    Pairs rows[16];
#pragma GCC unroll 16
    for (int64_t i = 0; i < 16; ++i) {
      const auto half = [&](int64_t p) {
        return load_across(x, p * x.stride + first, p < k ? own : 0);
      };
      rows[i] = stores_lines
                    ? load_along(x, (first + i) * x.stride + term, first + i < lines ? terms : 0)
                    : half(term + 2 * i) | half(term + 2 * i + 1) << 16;
    }
    if (stores_lines == kIsRight) transpose(rows);
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) __builtin_memcpy(tiles->pairs[i], &rows[i], sizeof(Pairs));
  }
}

/// Of 32 rows and 32 columns, which take the unit's registers 0 to 3.
void multiply(const AmxTile* a, const AmxTile* b, int64_t steps, float (&sums)[32][32]) {
  fence();
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
  for (int64_t step = 0; step < steps; ++step, a += 2, b += 2) {
    _tile_loadd(4, a, 64);
    // Streaming b leaves a in the first-level cache.
    _tile_stream_loadd(6, b, 64);
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, b + 1, 64);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, a + 1, 64);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, &sums[0][0], 128);
  _tile_stored(1, &sums[0][16], 128);
  _tile_stored(2, &sums[16][0], 128);
  _tile_stored(3, &sums[16][16], 128);
  fence();
}

}  // namespace

void amx_product(int64_t m, int64_t n, int64_t k, float alpha, Factor a, Factor b, Matrix<float> c,
                 AmxTile* room) {
  const int64_t steps = (k + 31) / 32;
  const auto right = [&](int64_t j) { return room + (1 + j / 32) * 2 * steps; };
  for (int64_t j = 0; j < n; j += 32) {
    for (int half = 0; half < 2; ++half) pack<true>(b, j + 16L * half, n, k, right(j) + half);
  }
  _tile_loadconfig(&kConfiguration);
  for (int64_t i = 0; i < m; i += 32) {
    for (int half = 0; half < 2; ++half) pack<false>(a, i + 16L * half, m, k, room + half);
    for (int64_t j = 0; j < n; j += 32) {
      alignas(64) float sums[32][32];
      multiply(room, right(j), steps, sums);
      const std::uint32_t columns = first_lanes(n - j);
      for (int64_t row = 0; row < 32 && i + row < m; ++row) {
        for (int64_t from = 0; from < 32; from += 16) {
          float* const to = c.data + (i + row) * c.stride + j + from;
          const auto own = static_cast<__mmask16>(columns >> from);
          _mm512_mask_storeu_ps(
              to, own, _mm512_maskz_loadu_ps(own, to) + alpha * _mm512_load_ps(&sums[row][from]));
        }
      }
    }
  }
  _tile_release();
}

}  // namespace ferry::ops::cpu

#endif
