#include "ferry/ops/host/convolve.h"

#include "ferry/ops/host/loops/parts.h"
#include "ferry/ops/host/transpose.h"

namespace ferry::ops::cpu {
namespace {

/// With a tile's sums, these fill the registers.
constexpr int kMostVectors = kVectorBytes == 64 ? 4 : 2;

/// Turns `count` outputs' weights so that each term has `width` of them side by side.
void pack(const float* weights, int64_t terms, int64_t count, int64_t width, float* panel) {
  for (int64_t k = 0; k < width; k += kLanes) {
    // Lanes beyond the last output repeat it, and are not stored.
    const auto row = [&](int64_t lane) {
      return weights + (k + lane < count ? k + lane : count - 1) * terms;
    };
    int64_t t = 0;
    for (; t + kLanes <= terms; t += kLanes) {
      Floats square[kLanes];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) square[lane] = load(row(lane) + t);
      transpose(square);
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) store(panel + (t + lane) * width + k, square[lane]);
    }
    for (; t < terms; ++t) {
      for (int lane = 0; lane < kLanes; ++lane) panel[t * width + k + lane] = row(lane)[t];
    }
  }
}

/// A window is read as runs of terms that lie together in x: a tap's channels, or if those are few,
/// a whole row of taps.
class Runs {
 public:
  Runs(const ConvolveWork& work, int64_t group, const ConvolveRoom& room)
      : w_(work), x_(work.x + group * work.inputs), room_(room) {}

  int64_t count() const { return w_.down.taps * (joins_ ? 1 : w_.across.taps); }
  int64_t length() const { return w_.inputs * (joins_ ? w_.across.taps : 1); }

  /// Sets where each run starts, for the pixel at this place in its tile.
  void find(int64_t place, int64_t image, int64_t row, int64_t column) const {
    const auto &down = w_.down, &across = w_.across;
    const int64_t channels = w_.groups * w_.inputs, left = column * across.stride - across.padding;
    const float** start = room_.starts + place;
    for (int64_t p = 0, i = row * down.stride - down.padding; p < down.taps;
         ++p, i += down.dilation) {
      const auto tap = [&](int64_t q) {
        const int64_t j = left + q * across.dilation;
        return uint64_t(i) < uint64_t(down.in) && uint64_t(j) < uint64_t(across.in)
                   ? x_ + ((image * down.in + i) * across.in + j) * channels
                   : room_.zeros;
      };
      if (!joins_) {
        for (int64_t q = 0; q < across.taps; ++q, start += kTilePixels) *start = tap(q);
        continue;
      }
      *start = tap(0);
      if (left < 0 || left + across.taps > across.in) {
        float* to = room_.edges + (p * kTilePixels + place) * length();
        *start = to;
        for (int64_t q = 0; q < across.taps; ++q, to += channels)
          __builtin_memcpy(to, tap(q), channels * sizeof(float));
      }
      start += kTilePixels;
    }
  }

 private:
  const ConvolveWork& w_;
  const float* x_;
  const ConvolveRoom& room_;
  bool joins_ = w_.inputs < 32 && w_.groups == 1 && w_.across.dilation == 1;
};

template <int kVectors>
[[gnu::noinline]] void multiply(int64_t runs, int64_t length, const float* const* starts,
                                const float* panel, float* out) {
  Floats sums[kTilePixels][kVectors] = {};
  for (; runs > 0; --runs, starts += kTilePixels) {
#pragma GCC unroll 2
    for (int64_t t = 0; t < length; ++t, panel += kVectors * kLanes) {
#pragma GCC unroll 8
      for (int i = 0; i < kTilePixels; ++i) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[i][v] += starts[i][t] * load(panel + v * kLanes);
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kTilePixels; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) store(out + (i * kMostVectors + v) * kLanes, sums[i][v]);
  }
}

/// `at` is the place in y of the first of these sums of one pixel.
void finish(const ConvolveWork& work, const float* sums, int64_t first, int64_t count, int64_t at) {
  static constexpr float kNothing[kMostVectors * kLanes] = {};
  const float* const bias = work.bias ? work.bias + first : kNothing;
  const float* const residual = work.residual ? work.residual + at : kNothing;
  const float least = work.has_relu ? 0 : -__builtin_inff();
  float* const y = work.y + at;
#pragma omp simd
  for (int64_t k = 0; k < count; ++k) {
    const float value = sums[k] + bias[k] + residual[k];
    y[k] = value < least ? least : value;
  }
}

void run(const ConvolveWork& work, int64_t first, int64_t count, int64_t begin, int64_t end,
         const ConvolveRoom& room) {
  const Runs runs(work, first / work.outputs, room);
  const int64_t vectors = (count + kLanes - 1) / kLanes, terms = runs.count() * runs.length();
  pack(work.weights + first * terms, terms, count, vectors * kLanes, room.panel);
  const auto tile = vectors == kMostVectors ? multiply<kMostVectors>
                    : vectors == 1          ? multiply<1>
                    : vectors == 2          ? multiply<2>
                                            : multiply<kMostVectors - 1>;
  int64_t column = begin % work.across.out, row = begin / work.across.out % work.down.out,
          image = begin / work.across.out / work.down.out;
  for (int64_t pixel = begin; pixel < end; pixel += kTilePixels) {
    // A last tile that is short repeats its last pixel.
    for (int64_t i = 0; i < kTilePixels; ++i) {
      runs.find(i, image, row, column);
      if (pixel + i + 1 >= end || ++column < work.across.out) continue;
      column = 0;
      if (++row == work.down.out) row = 0, ++image;
    }
    alignas(64) float sums[kTilePixels][kMostVectors * kLanes];
    tile(runs.count(), runs.length(), room.starts, room.panel, sums[0]);
    for (int64_t i = 0; i < kTilePixels && pixel + i < end; ++i)
      finish(work, sums[i], first, count, (pixel + i) * work.groups * work.outputs + first);
  }
}

}  // namespace

const Convolve FERRY_BUILT(_convolve){kMostVectors * kLanes, run};

}  // namespace ferry::ops::cpu
