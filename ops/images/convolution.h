// A checked convolution, and the several ways to compute one.
#pragma once

#include "ferry/ops/images/layout.h"
#include "ferry/ops/images/windows.h"

namespace ferry::ops::images {

/// Which of the three tensors is computed from the other two.
enum class Pass : std::uint8_t { kForward, kDataGradient, kWeightGradient };

/// None of the three is empty, and the output overlaps no input. In a gradient's pass, `y` is dy,
/// and the output is dx or dweights.
struct Convolution {
  const char* name() const {
    return pass == Pass::kForward ? "convolution" : "convolution_gradient";
  }
  const AnyView& output() const {
    return pass == Pass::kForward ? y : pass == Pass::kDataGradient ? x : weights;
  }
  /// The channels of x and of y in one group.
  std::int64_t inputs() const { return weights.shape()[1]; }
  std::int64_t outputs() const { return weights.shape()[0] / groups; }
  /// Whether groups have so few channels that matrix products would be mostly waste.
  bool is_thin() const { return groups > 1 && inputs() * outputs() <= 16; }
  bool has_epilogue() const;

  /// The same for some of the images.
  Convolution only(Interval images) const;
  /// The epilogue of `sums`, for a block of y.
  Expr finished(Expr sums, std::span<const Interval> box = {}) const;

  Pass pass;
  AnyView x, weights, y;
  Windows windows;
  std::int64_t groups;
  bool allow_tf32;
  AnyView bias = {}, residual = {};
  Activation activation = Activation::kNone;
};

/// On any device, for any types and sizes: copies the windows out as rows of a matrix, a few at a
/// time, and multiplies that.
void convolve_by_products(const Stream& stream, const Convolution& op);

// For the others, the three have one type and are dense in `order`, and all operands fit the
// device.

/// On any device, with a loop over the window for each element. For thin groups.
void convolve_directly(const Stream& stream, const Convolution& op, Order order);

/// The forward pass on the host, in float32 and `Order::kPixels`.
void convolve_on_host(const Stream& stream, const Convolution& op);

/// Returns false if cuDNN has no way; the output may have changed.
bool convolve_with_cudnn(const Stream& stream, const Convolution& op, Order order);

}  // namespace ferry::ops::images
