// The operations of images.h.
#include "bindings.h"
#include "ferry/ops/images.h"
#include "layers.h"

namespace ferry::python {
namespace {

ops::Size2 size_of(const Integers& given) {
  const std::vector<std::int64_t> list = list_of(given);
  if (list.empty() || list.size() > 2)
    throw Error(ErrorCode::kInvalidArgument, "expected one integer, or a height and a width");
  return {list.front(), list.back()};
}

Result convolution(Value input, Value given_weights, Value given_bias, const Integers& stride,
                   const Integers& padding, const Integers& dilation, std::int64_t groups,
                   bool allow_tf32, Value given_residual, const Activation& activation, Out out,
                   Place stream) {
  Call call("convolution", out, stream);
  const AnyView &x = call.input(input), &weights = call.input(given_weights),
                &bias = call.input(given_bias);
  const ops::Epilogue epilogue{call.input(given_residual), activation_of(activation)};
  const ops::ConvolutionOptions options{size_of(stride), size_of(padding), size_of(dilation),
                                        groups, allow_tf32};
  const AnyView& y =
      call.result(x.dtype(), ops::convolution_shape(x.shape(), weights.shape(), options));
  return call.run(
      [&](const Stream& on) { ops::convolution(on, x, weights, bias, y, options, epilogue); });
}

Results convolution_gradient(Value input, Value given_weights, Value gradient,
                             const Integers& stride, const Integers& padding,
                             const Integers& dilation, std::int64_t groups, bool allow_tf32,
                             const std::vector<bool>& wanted, Outs out, Place stream) {
  if (wanted.size() != 3)
    throw Error(ErrorCode::kInvalidArgument, "convolution_gradient: wanted needs three values");
  Call call("convolution_gradient", out, stream, 3);
  const AnyView &x = call.input(input), &weights = call.input(given_weights),
                &dy = call.input(gradient);
  const AnyView &dx = call.result_if(wanted[0], x.dtype(), x.shape()),
                &dweights = call.result_if(wanted[1], weights.dtype(), weights.shape()),
                &dbias = call.result_if(wanted[2], weights.dtype(), {extent_of(call, weights, 0)});
  const ops::ConvolutionOptions options{size_of(stride), size_of(padding), size_of(dilation),
                                        groups, allow_tf32};
  return several(call.run([&](const Stream& on) {
    ops::convolution_gradient(on, x, weights, dy, dx, dweights, dbias, options);
  }));
}

/// With a `gradient`, it gives dx. The average's does not read x.
Result pool(const char* name, bool is_maximum, Value input, Value gradient,
            const ops::PoolOptions& options, Out out, Place stream) {
  Call call(name, out, stream);
  const AnyView &x = call.input(input), &dy = call.input(gradient);
  const bool is_forward = gradient.is_none();
  const AnyView& result =
      call.result(x.dtype(), is_forward ? ops::pool_shape(x.shape(), options) : x.shape());
  return call.run([&](const Stream& on) {
    if (is_forward) return (is_maximum ? ops::max_pool : ops::average_pool)(on, x, result, options);
    is_maximum ? ops::max_pool_gradient(on, x, dy, result, options)
               : ops::average_pool_gradient(on, dy, result, options);
  });
}

/// `Counting` is the type of `count_padding`: `bool` for an average, and nothing for a maximum.
template <class... Counting>
void define_pool(nb::module_& module, const char* name, const char* gradient_name,
                 const char* doc) {
  constexpr bool kIsMaximum = sizeof...(Counting) == 0;
  const auto both = [](const char* own, Value x, Value dy, const Integers& window,
                       const Integers& stride, const Integers& padding, bool round_up,
                       Counting... count_padding, Out out, Place stream) {
    return pool(own, kIsMaximum, x, dy,
                {size_of(window), size_of(stride), size_of(padding), round_up, count_padding...},
                out, stream);
  };
  const auto define_with = [&](const char* own, const char* text, auto function, auto... inputs) {
    define(module, own, text, function, inputs..., "window"_a = 0, nb::kw_only(), "stride"_a = 0,
           "padding"_a = 0, "round_up"_a = false, ("count_padding"_a = Counting{true})...);
  };
  define_with(
      name, doc,
      [=](Value x, const Integers& window, const Integers& stride, const Integers& padding,
          bool round_up, Counting... count_padding, Out out, Place stream) {
        return both(name, x, nb::none(), window, stride, padding, round_up, count_padding..., out,
                    stream);
      },
      "x"_a);
  define_with(
      gradient_name,
      "The gradient by the input `x` of the pooling of the same name, from the gradient `dy` by "
      "its output. Pass the same options.",
      [=](Value x, Value dy, const Integers& window, const Integers& stride,
          const Integers& padding, bool round_up, Counting... count_padding, Out out,
          Place stream) {
        return both(gradient_name, x, dy, window, stride, padding, round_up, count_padding..., out,
                    stream);
      },
      "x"_a, "dy"_a);
}

Result batch_norm(Value input, Value given_gain, Value given_bias, Value given_mean,
                  Value given_variance, bool training, double momentum, double epsilon, Out out,
                  Place stream) {
  Call call("batch_norm", out, stream);
  const AnyView &x = call.input(input), &gain = call.input(given_gain),
                &bias = call.input(given_bias);
  const AnyView &mean = training ? call.updated(given_mean) : call.input(given_mean),
                &variance = training ? call.updated(given_variance) : call.input(given_variance);
  const AnyView& y = call.result_like(x);
  return call.run([&](const Stream& on) {
    ops::batch_norm(on, x, gain, bias, mean, variance, y, {training, momentum, epsilon});
  });
}

Results batch_norm_gradient(Value input, Value given_gain, Value gradient, Value given_mean,
                            Value given_variance, bool training, double epsilon, Outs out,
                            Place stream) {
  Call call("batch_norm_gradient", out, stream, 3);
  const AnyView &x = call.input(input), &gain = call.input(given_gain), &dy = call.input(gradient),
                &mean = call.input(given_mean), &variance = call.input(given_variance);
  const AnyView &dx = call.result_like(x), &dgain = call.result_like(gain),
                &dbias = call.result_like(gain);
  return several(call.run([&](const Stream& on) {
    ops::batch_norm_gradient(on, x, gain, mean, variance, dy, dx, dgain, dbias,
                             {.training = training, .epsilon = epsilon});
  }));
}

Result local_response_norm_gradient(Value input, Value gradient, std::int64_t size, double alpha,
                                    double beta, double k, Out out, Place stream) {
  Call call("local_response_norm_gradient", out, stream);
  const AnyView &x = call.input(input), &dy = call.input(gradient);
  const AnyView& dx = call.result_like(x);
  return call.run([&](const Stream& on) {
    ops::local_response_norm_gradient(on, x, dy, dx, {size, alpha, beta, k});
  });
}

Result local_response_norm(Value input, std::int64_t size, double alpha, double beta, double k,
                           Out out, Place stream) {
  Call call("local_response_norm", out, stream);
  const AnyView& x = call.input(input);
  const AnyView& y = call.result_like(x);
  return call.run(
      [&](const Stream& on) { ops::local_response_norm(on, x, y, {size, alpha, beta, k}); });
}

}  // namespace

void bind_image_layers(nb::module_& module) {
  const nb::kw_only named;
  const auto stride = "stride"_a = 1, padding = "padding"_a = 0, dilation = "dilation"_a = 1,
             groups = "groups"_a = 1, tf32 = "allow_tf32"_a = false;
  define(module, "convolution",
         "A 2-D convolution as PyTorch's `conv2d`, plus `bias` and `residual`, followed by "
         "`activation`. `x` is `[batch, channels, height, width]`, and `weights` is `[outputs, "
         "channels / groups, height, width]`. `stride`, `padding` and `dilation` are one integer, "
         "or a height and a width.\n\n"
         "With cuDNN, the first call for each shape blocks while it times the algorithms.",
         convolution, "x"_a, "weights"_a, "bias"_a = nb::none(), named, stride, padding, dilation,
         groups, tf32, "residual"_a = nb::none(), "activation"_a = nb::none());
  define(module, "convolution_gradient",
         "The gradients `(dx, dweights, dbias)` of `convolution`. One whose entry in `wanted` is "
         "false is not computed, and is `None`. After an activation, pass what "
         "`activation_gradient` gives as `dy`. It blocks as `convolution` does.",
         convolution_gradient, "x"_a, "weights"_a, "dy"_a, named, stride, padding, dilation, groups,
         tf32, "wanted"_a = nb::make_tuple(true, true, true));
  define_pool(module, "max_pool", "max_pool_gradient",
              "The largest value of each window of `x`, which is `[batch, channels, height, "
              "width]`. A `window` of 0 is the whole axis, and a `stride` of 0 is the window. "
              "`round_up` is PyTorch's `ceil_mode`.");
  define_pool<bool>(
      module, "average_pool", "average_pool_gradient",
      "The mean of each window, with the options of `max_pool`. With `count_padding`, the "
      "padding counts as zeros.");

  const auto mean = "mean"_a = nb::none(), variance = "variance"_a = nb::none();
  const auto training = "training"_a = false, epsilon = "epsilon"_a = 1e-5;
  define(module, "batch_norm",
         "`(x - mean) / sqrt(variance + epsilon) * gain + bias` for each channel of `x`, which is "
         "`[batch, channels, ...]`. With `training`, it uses the batch's own mean and variance, "
         "and updates `mean` and `variance` in place if they are given; `momentum` is the batch's "
         "share in them.",
         batch_norm, "x"_a, "gain"_a, "bias"_a, mean, variance, named, training, "momentum"_a = 0.1,
         epsilon);
  define(module, "batch_norm_gradient",
         "The gradients `(dx, dgain, dbias)` of `batch_norm`. With `training`, it needs no `mean` "
         "or `variance`.",
         batch_norm_gradient, "x"_a, "gain"_a, "dy"_a, mean, variance, named, training, epsilon);

  const auto size = "size"_a = 5, alpha = "alpha"_a = 1e-4, beta = "beta"_a = 0.75, k = "k"_a = 1.0;
  define(module, "local_response_norm",
         "`x / (k + alpha / size * s) ** beta`, where `s` sums the squares of `size` neighbouring "
         "channels.",
         local_response_norm, "x"_a, size, named, alpha, beta, k);
  define(module, "local_response_norm_gradient",
         "The gradient by the input `x` of `local_response_norm`, from the gradient `dy` by its "
         "output.",
         local_response_norm_gradient, "x"_a, "dy"_a, size, named, alpha, beta, k);
}

}  // namespace ferry::python
