// Windows that slide over images, for the host's code and for portable kernels.
#pragma once

#include <cstdint>

#include "ferry/kernels/define.h"
#include "ferry/ops/images.h"

namespace ferry::ops::images {

/// Along one axis. Tap t of output o reads input `o * stride - padding + t * dilation`.
FERRY_STRUCT(WindowSlide, { int in, out, taps, stride, padding, dilation; });

struct Windows {
  /// Throws `kInvalidArgument` for a number out of range, and `kInvalidShape` if the window does
  /// not fit the padded image.
  Windows(const char* operation, const Shape& x, Size2 taps, Size2 stride, Size2 padding,
          Size2 dilation, bool round_up = false);

  WindowSlide down{}, across{};
};

std::string to_string(Size2 size);

}  // namespace ferry::ops::images
