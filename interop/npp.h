// NPP's image geometry on tensors.
//
// An image is [height, width] or [height, width, channels], with 1, 3 or 4 channels of uint8,
// uint16 or float32. Each function acquires its tensors on `stream`, enqueues the work and returns.
// It blocks as `acquire` does. It throws as `acquire` and `cuda::Npp` do, `kInvalidShape` for a bad
// shape, or `kInvalidArgument` for a bad type or a target that overlaps an input.
#pragma once

#include <array>
#include <span>

#include "ferry/framework/api.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::npp {

// Sizes that NPP cannot do are `kInvalidShape`: a target of over 524,280 rows, or 131,070 in a
// batch; a side of over 2^23 pixels when resizing, or 2^24 in the source of `remap`; and a source
// of one row or column for `resize` and `remap`.

enum class Interpolation { kNearest, kLinear, kCubic };

/// To the size of `target`. NPP samples pixel i at i * scale, less a quarter when it enlarges, so
/// its results are shifted from those of libraries that align pixels' centres.
FERRY_API void resize(const Stream& stream, const AnyTensor& source, const AnyTensor& target,
                      Interpolation interpolation = Interpolation::kLinear);

/// A rectangle of an image, in pixels.
struct Crop {
  AnyTensor image;
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
};

/// Resizes crop i into `batch[i]`, all in one call. The images may differ in size. Not for uint16.
FERRY_API void resize_crops(const Stream& stream, std::span<const Crop> crops,
                            const AnyTensor& batch,
                            Interpolation interpolation = Interpolation::kLinear);

/// target[r, c] = source[y[r, c], x[r, c]], or zero where that is outside the source.
FERRY_API void remap(const Stream& stream, const AnyTensor& source, const SharedTensor<float>& x,
                     const SharedTensor<float>& y, const AnyTensor& target,
                     Interpolation interpolation = Interpolation::kLinear);

/// Puts `source` at (`top`, `left`) in `target`, and fills the rest with one value for each
/// channel.
FERRY_API void add_border(const Stream& stream, const AnyTensor& source, const AnyTensor& target,
                          int top, int left, const std::array<double, 4>& colour = {});

}  // namespace ferry::npp
