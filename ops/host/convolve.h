// The host's inner loops for a forward convolution in float32, built as kernels.h explains.
//
// They read the windows in place, which is faster than copying them out for Eigen's product.
#pragma once

#include <cstdint>

namespace ferry::ops::cpu {

/// All operands are dense, with the channels as their last axis. `bias` and `residual` may be null.
struct ConvolveWork {
  struct Axis {
    std::int64_t in, out, taps, stride, padding, dilation;
  };

  Axis down, across;
  std::int64_t pixels;                   // Of y, in all images.
  std::int64_t groups, inputs, outputs;  // The last two for each group.
  bool has_relu;
  const float *x = nullptr, *weights = nullptr, *bias = nullptr, *residual = nullptr;
  float* y = nullptr;
};

/// The pixels whose sums are in registers together.
inline constexpr std::int64_t kTilePixels = 6;

/// What one thread needs. A term is one weight of an output.
struct ConvolveRoom {
  float* panel;          // `width` for each term, at a multiple of 64 bytes.
  float* edges;          // `kTilePixels` for each term.
  const float* zeros;    // One for each term.
  const float** starts;  // `kTilePixels` for each tap.
};

struct Convolve {
  /// The most outputs for one call.
  std::int64_t width;
  /// Computes pixels [`begin`, `end`) of `count` outputs from `first` on, which are in one group.
  void (*run)(const ConvolveWork& work, std::int64_t first, std::int64_t count, std::int64_t begin,
              std::int64_t end, const ConvolveRoom& room);
};

// NOLINTBEGIN(bugprone-dynamic-static-initializers): they are constant
extern const Convolve baseline_convolve;
extern const Convolve avx2_convolve;
extern const Convolve avx512_convolve;
// NOLINTEND(bugprone-dynamic-static-initializers)

}  // namespace ferry::ops::cpu
