// Layers for images, and their gradients. Types are as in nn.h, and `dy` is the gradient of `y`.
//
// Images are [batch, channels, height, width]. To keep each pixel's channels together in memory,
// which is faster, pass `x.permute({0, 3, 1, 2})` for an x of [batch, height, width, channels].
// A height or width, with its padding, is less than 2^30.
#pragma once

#include <concepts>
#include <cstdint>

#include "ferry/ops/nn.h"

namespace ferry::ops {

/// `{3, 5}`, or `3` for both.
struct Size2 {
  constexpr Size2(std::integral auto both) noexcept : Size2(both, both) {}
  constexpr Size2(std::integral auto down, std::integral auto across) noexcept
      : height(static_cast<std::int64_t>(down)), width(static_cast<std::int64_t>(across)) {}

  std::int64_t height;
  std::int64_t width;
};

struct ConvolutionOptions {
  Size2 stride = 1;
  Size2 padding = 0;  // Zeros on each side.
  Size2 dilation = 1;
  /// The channels are cut into this many runs, and each run of outputs sees one run of inputs.
  std::int64_t groups = 1;
  bool allow_tf32 = false;  // As for `gemm`.
};

/// What a convolution goes on to do, usually in the same kernel.
struct Epilogue {
  AnyView residual = {};  // Added, if given. It has the shape of y.
  Activation activation = Activation::kNone;
};

/// The shape of y. Throws as `convolution` does.
FERRY_API Shape convolution_shape(const Shape& x, const Shape& weights,
                                  const ConvolutionOptions& options = {});

/// y = activation(x * weights + bias + residual), as PyTorch's `conv2d`. The weights are [outputs,
/// channels / groups, height, width], and the bias is [outputs] or `{}`.
///
/// With cuDNN, the first call for each shape blocks for the stream while it times the algorithms.
FERRY_API void convolution(const StreamAt& stream, const AnyView& x, const AnyView& weights,
                           const AnyView& bias, const AnyView& y,
                           const ConvolutionOptions& options = {}, const Epilogue& epilogue = {});

/// Pass `{}` for a gradient that is not wanted. After an epilogue, `dy` is what
/// `activation_gradient` gives, which is the residual's gradient too.
FERRY_API void convolution_gradient(const StreamAt& stream, const AnyView& x,
                                    const AnyView& weights, const AnyView& dy, const AnyView& dx,
                                    const AnyView& dweights, const AnyView& dbias,
                                    const ConvolutionOptions& options = {});

/// The defaults pool each whole image into one pixel.
struct PoolOptions {
  Size2 window = 0;   // 0 is the whole axis.
  Size2 stride = 0;   // 0 is the window.
  Size2 padding = 0;  // On each side, and less than the window.
  /// Whether a last window may hang over the end, as with PyTorch's `ceil_mode`.
  bool round_up = false;
  /// Whether an average counts the padding as zeros. A maximum never does.
  bool count_padding = true;
};

/// The shape of y. Throws as `max_pool` does.
FERRY_API Shape pool_shape(const Shape& x, const PoolOptions& options = {});

/// NaN wins over every number.
FERRY_API void max_pool(const StreamAt& stream, const AnyView& x, const AnyView& y,
                        const PoolOptions& options = {});
/// Of equal values in a window, the first gets the gradient.
FERRY_API void max_pool_gradient(const StreamAt& stream, const AnyView& x, const AnyView& dy,
                                 const AnyView& dx, const PoolOptions& options = {});
FERRY_API void average_pool(const StreamAt& stream, const AnyView& x, const AnyView& y,
                            const PoolOptions& options = {});
FERRY_API void average_pool_gradient(const StreamAt& stream, const AnyView& dy, const AnyView& dx,
                                     const PoolOptions& options = {});

struct BatchNormOptions {
  /// Whether to use the batch's own mean and variance.
  bool training = false;
  /// In training, the batch's share in the running mean and variance.
  double momentum = 0.1;
  double epsilon = 1e-5;
};

/// y = (x - mean) / sqrt(variance + epsilon) * gain + bias. x is [batch, channels, ...], of any
/// rank from 2, and the four that follow are [channels]. Training updates `mean` and `variance` as
/// PyTorch does, unless they are `{}` or x is empty.
FERRY_API void batch_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                          const AnyView& bias, const AnyView& mean, const AnyView& variance,
                          const AnyView& y, const BatchNormOptions& options = {});
/// In training, `mean` and `variance` are not read, and may be `{}`.
FERRY_API void batch_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                                   const AnyView& mean, const AnyView& variance, const AnyView& dy,
                                   const AnyView& dx, const AnyView& dgain, const AnyView& dbias,
                                   const BatchNormOptions& options = {});

struct LocalResponseOptions {
  std::int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

/// y = x / (k + alpha / size * s)^beta, where s sums the squares of channels c - size / 2 to
/// c + (size - 1) / 2.
FERRY_API void local_response_norm(const StreamAt& stream, const AnyView& x, const AnyView& y,
                                   const LocalResponseOptions& options = {});
FERRY_API void local_response_norm_gradient(const StreamAt& stream, const AnyView& x,
                                            const AnyView& dy, const AnyView& dx,
                                            const LocalResponseOptions& options = {});

}  // namespace ferry::ops
