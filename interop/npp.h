// Resizing, remapping and padding images in tensors, with NVIDIA's NPP library.
//
// An image has the shape `[height, width]` or `[height, width, channels]`, with 1, 3 or 4 channels
// of uint8, uint16 or float32. A source and its target have the same type and number of channels.
//
// Every function here acquires its tensors on `stream`, enqueues the work and returns, so it blocks
// as `acquire` does. It throws as `acquire` does, and also:
//
// - `kInvalidShape` for a shape that is not an image's, or that does not suit the other arguments.
// - `kInvalidArgument` for a wrong element type, a target that overlaps an input, a stream that is
//   not on CUDA, or arguments that NPP refuses.
// - `kUnsupported` if NPP is not installed, or has no code for the card.
// - `kDevice` if NPP fails to launch its kernel.
#pragma once

#include <array>
#include <span>

#include "ferry/framework/api.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::npp {

/// How a value is found for a position between pixels.
enum class Interpolation {
  kNearest,  ///< The nearest pixel.
  kLinear,   ///< Bilinear interpolation.
  kCubic,    ///< Bicubic interpolation.
};

/// Resizes `source` to the size of `target`. NPP samples pixel i at `i * scale`, less a quarter
/// when it enlarges, so its results are shifted from those of libraries that align the centres of
/// pixels.
///
/// Throws `kInvalidShape` for sizes that NPP cannot do: a target of over 524,280 rows, a side of
/// over 2^23 pixels, or a source of one row or one column.
FERRY_API void resize(const Stream& stream, const AnyTensor& source, const AnyTensor& target,
                      Interpolation interpolation = Interpolation::kLinear);

/// A rectangle of an image, in pixels.
struct Crop {
  AnyTensor image;  ///< The whole image.
  int x = 0;        ///< The rectangle's first column.
  int y = 0;        ///< The rectangle's first row.
  int width = 0;    ///< The number of columns.
  int height = 0;   ///< The number of rows.
};

/// Resizes `crops[i]` into `batch[i]`, for all i in one call to NPP. The first axis of `batch` has
/// one image for each crop. The crops' images may differ in size.
///
/// Throws `kInvalidArgument` for uint16. Throws `kInvalidShape` for a crop that is empty or not
/// within its image, a batch whose images have over 131,070 rows, or a crop or target that reaches
/// beyond pixel 2^23.
FERRY_API void resize_crops(const Stream& stream, std::span<const Crop> crops,
                            const AnyTensor& batch,
                            Interpolation interpolation = Interpolation::kLinear);

/// Sets `target[r, c]` to `source[y[r, c], x[r, c]]`, or to zero where that position is outside the
/// source. `x` and `y` have the target's height and width.
///
/// Throws `kInvalidShape` for sizes that NPP cannot do: a target of over 524,280 rows, or a source
/// that has one row, one column, or a side of over 2^24 pixels.
FERRY_API void remap(const Stream& stream, const AnyTensor& source, const SharedTensor<float>& x,
                     const SharedTensor<float>& y, const AnyTensor& target,
                     Interpolation interpolation = Interpolation::kLinear);

/// Copies `source` to row `top` and column `left` of `target`, and fills the rest of `target` with
/// `colour`, which has one value for each channel.
///
/// Throws `kInvalidShape` if the source does not fit there, or the target has over 524,280 rows.
/// Throws `kInvalidArgument` for a colour that an integer element cannot hold.
FERRY_API void add_border(const Stream& stream, const AnyTensor& source, const AnyTensor& target,
                          int top, int left, const std::array<double, 4>& colour = {});

}  // namespace ferry::npp
