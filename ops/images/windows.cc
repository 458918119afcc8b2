#include "ferry/ops/images/windows.h"

#include <algorithm>

#include "ferry/framework/error.h"

namespace ferry::ops::images {
namespace {

using std::int64_t;

/// So that a kernel can add two positions in an `int`.
constexpr int64_t kLimit = 1 << 30;

void require_range(const char* operation, const char* what, Size2 size, int64_t least) {
  if (std::min(size.height, size.width) >= least && std::max(size.height, size.width) < kLimit)
    return;
  throw Error(ErrorCode::kInvalidArgument, std::string(operation) + " needs " + what +
                                               " of at least " + std::to_string(least) +
                                               " and less than 2^30, and got " + to_string(size));
}

}  // namespace

std::string to_string(Size2 size) {
  return std::to_string(size.height) + " x " + std::to_string(size.width);
}

Windows::Windows(const char* operation, const Shape& x, Size2 taps, Size2 stride, Size2 padding,
                 Size2 dilation, bool round_up) {
  require_range(operation, "a stride", stride, 1);
  require_range(operation, "a padding", padding, 0);
  require_range(operation, "a dilation", dilation, 1);
  const auto refuse = [&](const char* why) {
    throw Error(
        ErrorCode::kInvalidShape,
        std::string(operation) + ": " + why + ": the window is " + to_string(taps) +
            (dilation.height * dilation.width == 1 ? ""
                                                   : " with a dilation of " + to_string(dilation)) +
            ", and x is " + ferry::to_string(x) + " with a padding of " + to_string(padding));
  };
  const auto along = [&](int64_t in, int64_t Size2::* axis) {
    const int64_t step = stride.*axis, margin = padding.*axis;
    if (in >= kLimit - 2 * margin) refuse("the padded image has a side of 2^30 or more");
    if (taps.*axis < 1) refuse("the window is empty");
    const int64_t slack =
        in + 2 * margin - ((std::min(taps.*axis, kLimit) - 1) * dilation.*axis + 1);
    if (slack <= -(round_up ? step : 1)) refuse("the window is larger than the padded image");
    int64_t out = slack / step + 1;
    // A window that hangs over the end must still start before the padding there.
    if (round_up && slack % step > 0 && out * step < in + margin) ++out;
    return WindowSlide{static_cast<int>(in),         static_cast<int>(out),
                       static_cast<int>(taps.*axis), static_cast<int>(step),
                       static_cast<int>(margin),     static_cast<int>(dilation.*axis)};
  };
  down = along(x[2], &Size2::height);
  across = along(x[3], &Size2::width);
}

}  // namespace ferry::ops::images
