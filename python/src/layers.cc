// The operations of nn.h and optimisers.h. A result has the type of the first input.
#include "layers.h"

#include <numeric>

#include "bindings.h"
#include "ferry/ops/optimisers.h"

namespace ferry::python {
namespace {

using ops::StreamAt;

Shape with_last_extent(const Call& call, const AnyView& x, std::int64_t extent) {
  Extents extents(x.shape().extents().begin(), x.shape().extents().end());
  extents[axis_of(call.name(), -1, x.shape())] = extent;
  return shape_from(extents);
}

/// `x` with `axis` as its last.
AnyView along(const Call& call, const AnyView& x, std::int64_t axis) {
  const std::size_t own = axis_of(call.name(), axis, x.shape());
  if (own + 1 == x.shape().rank()) return x;
  std::vector<std::int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[own], axes.back());
  return x.permute(axes);
}

Result linear(Value input, Value given_weights, Value given_bias, const Activation& activation,
              bool accumulate, bool transposed, Out out, Place stream) {
  if (accumulate && out.is_none())
    throw Error(ErrorCode::kInvalidArgument, "linear: accumulate needs an out to add to");
  Call call("linear", out, stream);
  const AnyView &x = call.input(input), &weights = call.input(given_weights),
                &bias = call.input(given_bias);
  const AnyView& y = call.result(
      x.dtype(), with_last_extent(call, x, extent_of(call, weights, transposed ? 0 : 1)));
  const ops::LinearOptions options{activation_of(activation), accumulate, transposed};
  return call.run([&](const Stream& on) { ops::linear(on, x, weights, bias, y, options); });
}

template <void (*kRows)(const StreamAt&, const AnyView&, const AnyView&)>
Result softmax(Value input, std::int64_t axis, Out out, Place stream) {
  Call call("softmax", out, stream);
  const AnyView& x = call.input(input);
  const AnyView& y = call.result_like(x);
  return call.run([&](const Stream& on) { kRows(on, along(call, x, axis), along(call, y, axis)); });
}

template <void (*kRows)(const StreamAt&, const AnyView&, const AnyView&, const AnyView&)>
Result softmax_gradient(Value output, Value gradient, std::int64_t axis, Out out, Place stream) {
  Call call("softmax_gradient", out, stream);
  const AnyView &y = call.input(output), &dy = call.input(gradient);
  const AnyView& dx = call.result_like(y);
  return call.run([&](const Stream& on) {
    kRows(on, along(call, y, axis), along(call, dy, axis), along(call, dx, axis));
  });
}

Result layer_norm(Value input, Value given_gain, Value given_bias, double epsilon, Out out,
                  Place stream) {
  Call call("layer_norm", out, stream);
  const AnyView &x = call.input(input), &gain = call.input(given_gain),
                &bias = call.input(given_bias);
  const AnyView& y = call.result_like(x);
  return call.run([&](const Stream& on) { ops::layer_norm(on, x, gain, bias, y, epsilon); });
}

Results layer_norm_gradient(Value input, Value given_gain, Value gradient, double epsilon, Outs out,
                            Place stream) {
  Call call("layer_norm_gradient", out, stream, 3);
  const AnyView &x = call.input(input), &gain = call.input(given_gain), &dy = call.input(gradient);
  const AnyView &dx = call.result_like(x), &dgain = call.result_like(gain),
                &dbias = call.result_like(gain);
  return several(call.run([&](const Stream& on) {
    ops::layer_norm_gradient(on, x, gain, dy, dx, dgain, dbias, epsilon);
  }));
}

Result rms_norm(Value input, Value given_gain, double epsilon, Out out, Place stream) {
  Call call("rms_norm", out, stream);
  const AnyView &x = call.input(input), &gain = call.input(given_gain);
  const AnyView& y = call.result_like(x);
  return call.run([&](const Stream& on) { ops::rms_norm(on, x, gain, y, epsilon); });
}

template <bool kIsGradient>
Result cross_entropy(Value input, Value given_labels, Out out, Place stream) {
  Call call("cross_entropy", out, stream);
  const AnyView &logits = call.input(input), &labels = call.input(given_labels);
  const AnyView& y = call.result(logits.dtype(), kIsGradient ? logits.shape() : Shape());
  return call.run([&](const Stream& on) {
    (kIsGradient ? ops::cross_entropy_gradient : ops::cross_entropy)(on, logits, labels, y);
  });
}

Result embedding(Value given_table, Value given_ids, Out out, Place stream) {
  Call call("embedding", out, stream);
  const AnyView &table = call.input(given_table), &ids = call.input(given_ids);
  std::vector extents(ids.shape().extents().begin(), ids.shape().extents().end());
  extents.push_back(extent_of(call, table, 1));
  const AnyView& y = call.result(table.dtype(), Shape(extents));
  return call.run([&](const Stream& on) { ops::embedding(on, table, ids, y); });
}

Result embedding_gradient(Value given_ids, Value gradient, std::int64_t rows, Out out,
                          Place stream) {
  Call call("embedding_gradient", out, stream);
  const AnyView &ids = call.input(given_ids), &dy = call.input(gradient);
  const AnyView& dtable = call.result(dy.dtype(), {rows, extent_of(call, dy, -1)});
  return call.run([&](const Stream& on) { ops::embedding_gradient(on, ids, dy, dtable); });
}

Result rotary(Value input, Value given_positions, double base, bool interleaved, Out out,
              Place stream) {
  Call call("rotary", out, stream);
  const AnyView &x = call.input(input), &positions = call.input(given_positions);
  const AnyView& y = call.result_like(x);
  return call.run([&](const Stream& on) { ops::rotary(on, x, positions, y, {base, interleaved}); });
}

Result attention(Value queries, Value keys, Value values, bool causal, std::optional<double> scale,
                 Out out, Place stream) {
  Call call("attention", out, stream);
  const AnyView &q = call.input(queries), &k = call.input(keys), &v = call.input(values);
  const AnyView& y = call.result(q.dtype(), with_last_extent(call, q, extent_of(call, v, -1)));
  return call.run([&](const Stream& on) { ops::attention(on, q, k, v, y, {causal, scale}); });
}

Result causal_attention(Value input, std::int64_t heads, Out given_cache, std::int64_t position,
                        Out out, Place stream) {
  Call call("causal_attention", out, stream);
  const AnyView &qkv = call.input(input), &cache = call.updated(given_cache);
  const AnyView& y =
      call.result(qkv.dtype(), with_last_extent(call, qkv, extent_of(call, qkv, -1) / 3));
  return call.run(
      [&](const Stream& on) { ops::causal_attention(on, qkv, heads, cache, position, y); });
}

Result cached_attention(Value queries, Value new_keys, Value new_values, Out all_keys,
                        Out all_values, Value given_position, Value given_frequencies,
                        std::optional<double> scale, Out out, Place stream) {
  Call call("cached_attention", out, stream);
  const AnyView &q = call.input(queries), &k = call.input(new_keys), &v = call.input(new_values),
                &frequencies = call.input(given_frequencies);
  // It takes a number or a tensor for this, and no formula.
  if (Tensor* const tensor = Tensor::in(given_position)) tensor->view();
  const Operand& position = call.operand(given_position);
  const AnyView &keys = call.updated(all_keys), &values = call.updated(all_values);
  const AnyView& y = call.result_like(q);
  return call.run([&](const Stream& on) {
    ops::cached_attention(on, q, k, v, keys, values, position.as_given(), y, {frequencies, scale});
  });
}

void sgd(Value given_gradient, Out given_parameter, Out given_velocity, Value given_rate,
         double momentum, double weight_decay, bool nesterov, Place stream) {
  Call call("sgd", Out(nb::none()), stream);
  const AnyView& gradient = call.input(given_gradient);
  const Operand& rate = call.operand(given_rate);
  const AnyView &parameter = call.updated(given_parameter),
                &velocity = call.updated(given_velocity);
  call.run([&](const Stream& on) {
    ops::sgd(on, gradient, parameter, velocity, rate.as_given(),
             {momentum, weight_decay, nesterov});
  });
}

void adam(Value given_gradient, Out given_parameter, Out given_mean, Out given_square,
          Value given_rate, Value given_step, double beta1, double beta2, double epsilon,
          double weight_decay, bool decoupled, Place stream) {
  Call call("adam", Out(nb::none()), stream);
  const AnyView& gradient = call.input(given_gradient);
  const Operand &rate = call.operand(given_rate), &step = call.operand(given_step);
  const AnyView &parameter = call.updated(given_parameter), &mean = call.updated(given_mean),
                &mean_square = call.updated(given_square);
  call.run([&](const Stream& on) {
    ops::adam(on, gradient, parameter, mean, mean_square, rate.as_given(), step.as_given(),
              {beta1, beta2, epsilon, weight_decay, decoupled});
  });
}

void bind_row_layers(nb::module_& module) {
  const nb::kw_only named;
  const auto axis = "axis"_a = -1;
  const auto epsilon = "epsilon"_a = 1e-5;
  define(module, "linear",
         "`activation(x @ weights + bias)`. `weights` is `[in, out]`, or with `transposed` `[out, "
         "in]` as in PyTorch. With `accumulate`, the result is added to `out`; without an `out`, "
         "that raises `InvalidArgumentError`.",
         linear, "x"_a, "weights"_a, "bias"_a = nb::none(), named, "activation"_a = nb::none(),
         "accumulate"_a = false, "transposed"_a = false);
  define(module, "softmax", "`exp(x) / sum(exp(x))` along an axis, computed without overflow.",
         softmax<ops::softmax>, "x"_a, axis, named);
  define(module, "log_softmax", "The logarithm of `softmax`.", softmax<ops::log_softmax>, "x"_a,
         axis, named);
  define(module, "softmax_gradient",
         "The gradient by the input of `softmax`, from its output `y` and the gradient `dy` by "
         "that output.",
         softmax_gradient<ops::softmax_gradient>, "y"_a, "dy"_a, axis, named);
  define(module, "log_softmax_gradient",
         "The gradient by the input of `log_softmax`, from its output `y` and the gradient `dy` by "
         "that output.",
         softmax_gradient<ops::log_softmax_gradient>, "y"_a, "dy"_a, axis, named);
  define(module, "layer_norm",
         "`(x - mean(x)) / sqrt(var(x) + epsilon) * gain + bias`, along the last axis.", layer_norm,
         "x"_a, "gain"_a, "bias"_a, named, epsilon);
  define(module, "layer_norm_gradient", "The gradients `(dx, dgain, dbias)` of `layer_norm`.",
         layer_norm_gradient, "x"_a, "gain"_a, "dy"_a, named, epsilon);
  define(module, "rms_norm", "`x / sqrt(mean(x * x) + epsilon) * gain`, along the last axis.",
         rms_norm, "x"_a, "gain"_a, named, epsilon);
  define(module, "cross_entropy",
         "The mean cross-entropy loss of `logits`, which is `[rows, classes]`, with an integer "
         "label for each row. A label that is out of range gives NaN.",
         cross_entropy<false>, "logits"_a, "labels"_a, named);
  define(module, "cross_entropy_gradient", "The gradient of `cross_entropy` by the logits.",
         cross_entropy<true>, "logits"_a, "labels"_a, named);
  define(module, "embedding",
         "The row of `table` for each of `ids`. An id that is negative or too large gives NaN.",
         embedding, "table"_a, "ids"_a, named);
  define(module, "embedding_gradient",
         "The gradient of `embedding` by a table with `rows` rows. An id that is out of range adds "
         "nothing.",
         embedding_gradient, "ids"_a, "dy"_a, "rows"_a, named);
}

void bind_attention(nb::module_& module) {
  const nb::kw_only named;
  const auto scale = "scale"_a = nb::none();
  define(module, "rotary",
         "Rotary position embedding: rotates pair `i` of each row of `n` elements by the angle "
         "`position * base ** (-2 * i / n)`. A pair is elements `i` and `i + n / 2`, or with "
         "`interleaved` two neighbours. `positions` holds integers, and broadcasts to one for each "
         "row.",
         rotary, "x"_a, "positions"_a, named, "base"_a = 10'000.0, "interleaved"_a = false);
  define(module, "attention",
         "`softmax(scale * q @ k.mT) @ v` for each head. The inputs are `[heads, tokens, depth]`, "
         "with or without a batch axis in front, and `k` and `v` may have fewer heads than `q`. "
         "`scale` is `1 / sqrt(depth)` by default. With `causal`, the queries are the last tokens "
         "of the sequence, and each sees the keys up to its own.",
         attention, "q"_a, "k"_a, "v"_a, named, "causal"_a = false, scale);
  define(module, "causal_attention",
         "Attention for tokens whose queries, keys and values lie side by side in `qkv`, which is "
         "`[tokens, 3 * width]`. The keys and values are stored in `cache`, `[capacity, 2 * "
         "width]`, from row `position`. Each token attends to the rows up to its own.",
         causal_attention, "qkv"_a, "heads"_a, "cache"_a, "position"_a, named);
  define(module, "cached_attention",
         "A step of decoding, for `q`, `k` and `v` of `[tokens, heads, depth]`. It stores `k` and "
         "`v` in the caches `keys` and `values` from row `position`, and each token attends to the "
         "rows up to its own. With `frequencies`, it first rotates the queries and the new keys as "
         "`rotary` does.\n\n"
         "`position` may be a tensor of rank 0, so that one graph serves every step. Fill the "
         "caches with zeros first in that case.",
         cached_attention, "q"_a, "k"_a, "v"_a, "keys"_a, "values"_a, "position"_a, named,
         "frequencies"_a = nb::none(), scale);
}

}  // namespace

ops::Activation activation_of(const Activation& name) {
  if (!name) return ops::Activation::kNone;
  if (name == "relu") return ops::Activation::kRelu;
  if (name == "sigmoid") return ops::Activation::kSigmoid;
  if (name == "tanh") return ops::Activation::kTanh;
  if (name == "gelu") return ops::Activation::kGelu;
  throw Error(ErrorCode::kInvalidArgument,
              "'" + *name + "' is not an activation: 'relu', 'sigmoid', 'tanh' or 'gelu'");
}

void bind_layers(nb::module_& module) {
  bind_row_layers(module);
  bind_attention(module);
  const auto decay = "weight_decay"_a = 0.0;
  const auto stream = "stream"_a = nb::none();
  module.def(
      "sgd", sgd, "gradient"_a, "parameter"_a, "velocity"_a, "rate"_a, nb::kw_only(),
      "momentum"_a = 0.9, decay, "nesterov"_a = false, stream,
      "A step of stochastic gradient descent, with PyTorch's formulas. It updates `parameter` and "
      "`velocity` in place. Start `velocity` as zeros. `rate` is a number or a tensor of rank 0.");
  module.def("adam", adam, "gradient"_a, "parameter"_a, "mean"_a, "mean_square"_a, "rate"_a,
             "step"_a, nb::kw_only(), "beta1"_a = 0.9, "beta2"_a = 0.999, "epsilon"_a = 1e-8, decay,
             "decoupled"_a = false, stream,
             "A step of Adam, or with `decoupled` of AdamW. It updates `parameter` and the moments "
             "`mean` and `mean_square` in place. Start the moments as zeros. `rate` and `step` are "
             "numbers or tensors of rank 0, and `step` counts from 1.");
}

}  // namespace ferry::python
