// Layers for images, and their gradients: convolution, pooling and normalisation.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks, what it
// throws and which types it takes. `dy` is the gradient of the loss with respect to `y`, and
// likewise for other names. A gradient function overwrites its outputs.
//
// Images are [batch, channels, height, width]. To keep each pixel's channels together in memory,
// which is faster, pass `x.permute({0, 3, 1, 2})` for an `x` of [batch, height, width, channels]. A
// height or width, with its padding, must be less than 2^30.
#pragma once

#include <concepts>
#include <cstdint>

#include "ferry/ops/nn.h"

namespace ferry::ops {

/// A height and a width: `{3, 5}`, or `3` for both.
struct Size2 {
  /// The same size along both axes.
  constexpr Size2(std::integral auto both) noexcept : Size2(both, both) {}
  /// The height, and then the width.
  constexpr Size2(std::integral auto down, std::integral auto across) noexcept
      : height(static_cast<std::int64_t>(down)), width(static_cast<std::int64_t>(across)) {}

  std::int64_t height;  ///< Along axis 2 of an image.
  std::int64_t width;   ///< Along axis 3 of an image.
};

/// Options for `convolution` and its gradient, with the meanings that PyTorch gives them.
struct ConvolutionOptions {
  Size2 stride = 1;    ///< The step from one window to the next.
  Size2 padding = 0;   ///< How many zeros are added on each side.
  Size2 dilation = 1;  ///< The step between the pixels of one window.
  /// The channels and the outputs are each cut into this many equal groups, and each group of
  /// outputs sees only its own group of channels.
  std::int64_t groups = 1;
  bool allow_tf32 = false;  ///< As in `GemmOptions`.
};

/// What is done to a convolution's result after the bias, usually in the same kernel.
struct Epilogue {
  AnyView residual = {};                      ///< Added, if given. It has the shape of `y`.
  Activation activation = Activation::kNone;  ///< Applied last.
};

/// The shape that `convolution` needs for `y`. Does not block. Throws `kInvalidShape` or
/// `kInvalidArgument` for the shapes and options that `convolution` refuses.
FERRY_API Shape convolution_shape(const Shape& x, const Shape& weights,
                                  const ConvolutionOptions& options = {});

/// `y = activation(conv2d(x, weights) + bias + residual)`, with PyTorch's `conv2d`. The weights are
/// [outputs, channels / groups, height, width], and the bias is [outputs] or `{}`.
///
/// Throws `kInvalidArgument` for a stride or dilation below 1, a negative padding, or any of them
/// from 2^30 up. Throws `kInvalidShape` if the window is larger than the padded image, or `groups`
/// does not divide the channels and the outputs.
///
/// With cuDNN, the first call for each shape waits for the stream and then times the algorithms.
FERRY_API void convolution(const StreamAt& stream, const AnyView& x, const AnyView& weights,
                           const AnyView& bias, const AnyView& y,
                           const ConvolutionOptions& options = {}, const Epilogue& epilogue = {});

/// Computes `dx`, `dweights` and `dbias` for `convolution`. Pass `{}` for a gradient that is not
/// wanted. If the convolution had an epilogue, pass as `dy` what `activation_gradient` gives, which
/// is also the gradient of the residual.
///
/// Blocks and throws as `convolution` does, and throws `kInvalidArgument` if two outputs overlap.
FERRY_API void convolution_gradient(const StreamAt& stream, const AnyView& x,
                                    const AnyView& weights, const AnyView& dy, const AnyView& dx,
                                    const AnyView& dweights, const AnyView& dbias,
                                    const ConvolutionOptions& options = {});

/// Options for pooling and its gradients. The defaults pool each whole image into one pixel.
struct PoolOptions {
  Size2 window = 0;   ///< The window's size. 0 is the whole axis.
  Size2 stride = 0;   ///< The step between windows. 0 is the window's size.
  Size2 padding = 0;  ///< Added on each side, and less than the window.
  /// Whether a last window may hang over the end, as with PyTorch's `ceil_mode`.
  bool round_up = false;
  /// Whether an average counts the padding as zeros. A maximum never does.
  bool count_padding = true;
};

/// The shape that `max_pool` and `average_pool` need for `y`. Does not block.
///
/// This and all four pooling operations throw `kInvalidShape` if the images have no pixels, no
/// window fits the padded image, or the padding is not less than the window. They throw
/// `kInvalidArgument` for a stride or padding that is negative, or is 2^30 or more.
FERRY_API Shape pool_shape(const Shape& x, const PoolOptions& options = {});

/// Sets each pixel of `y` to the maximum of its window of `x`, or to NaN if the window has a NaN.
/// `pool_shape` gives the shape of `y`, and says which options are refused.
FERRY_API void max_pool(const StreamAt& stream, const AnyView& x, const AnyView& y,
                        const PoolOptions& options = {});

/// Computes `dx` for `max_pool`. Of equal values in a window, the first gets the gradient.
FERRY_API void max_pool_gradient(const StreamAt& stream, const AnyView& x, const AnyView& dy,
                                 const AnyView& dx, const PoolOptions& options = {});

/// Sets each pixel of `y` to the mean of its window of `x`. `pool_shape` gives the shape of `y`,
/// and says which options are refused.
FERRY_API void average_pool(const StreamAt& stream, const AnyView& x, const AnyView& y,
                            const PoolOptions& options = {});

/// Computes `dx` for `average_pool`.
FERRY_API void average_pool_gradient(const StreamAt& stream, const AnyView& dy, const AnyView& dx,
                                     const PoolOptions& options = {});

/// Options for `batch_norm` and its gradient.
struct BatchNormOptions {
  /// Whether to normalise with the batch's own mean and variance, and not the running ones.
  bool training = false;
  /// In training, the batch's share in the running mean and variance.
  double momentum = 0.1;
  double epsilon = 1e-5;  ///< Added to the variance.
};

/// `y = (x - mean) / sqrt(variance + epsilon) * gain + bias`. `x` and `y` are
/// [batch, channels, ...], of any rank from 2, and the other four are [channels]. Training updates
/// the running `mean` and `variance` as PyTorch does, unless both are `{}` or `x` is empty.
///
/// Throws `kInvalidArgument` for a negative `epsilon` or a `momentum` outside [0, 1], and in
/// training if any two of `mean`, `variance` and `y` overlap.
FERRY_API void batch_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                          const AnyView& bias, const AnyView& mean, const AnyView& variance,
                          const AnyView& y, const BatchNormOptions& options = {});

/// Computes `dx`, `dgain` and `dbias` for `batch_norm`. In training, `mean` and `variance` are not
/// read, and may both be `{}`. Throws `kInvalidArgument` for the options that `batch_norm` refuses,
/// or if two outputs overlap.
FERRY_API void batch_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                                   const AnyView& mean, const AnyView& variance, const AnyView& dy,
                                   const AnyView& dx, const AnyView& dgain, const AnyView& dbias,
                                   const BatchNormOptions& options = {});

/// The constants in the formula of `local_response_norm`.
struct LocalResponseOptions {
  std::int64_t size = 5;  ///< How many neighbouring channels are summed.
  double alpha = 1e-4;    ///< Scales the sum.
  double beta = 0.75;     ///< The exponent.
  double k = 1;           ///< Added to the scaled sum.
};

/// `y = x / (k + alpha / size * s)^beta`, for images of equal shapes. For channel c, `s` is the sum
/// of the squares of channels `c - size / 2` to `c + (size - 1) / 2` at the same pixel. Throws
/// `kInvalidArgument` unless `size` is from 1 to 2^31 - 1.
FERRY_API void local_response_norm(const StreamAt& stream, const AnyView& x, const AnyView& y,
                                   const LocalResponseOptions& options = {});

/// Computes `dx` for `local_response_norm`, and refuses the same options.
FERRY_API void local_response_norm_gradient(const StreamAt& stream, const AnyView& x,
                                            const AnyView& dy, const AnyView& dx,
                                            const LocalResponseOptions& options = {});

}  // namespace ferry::ops
