// Neural-network operations: linear layers, activations, normalisation, losses and attention.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks, what it
// throws and which types it takes. A row is the elements along the last axis. `dy` is the gradient
// of the loss with respect to `y`, and likewise for other names. A gradient function overwrites its
// outputs.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ops/blas.h"
#include "ferry/ops/expression.h"

namespace ferry::ops {

/// An element-wise function that follows a layer.
enum class Activation {
  kNone,     ///< `x` itself.
  kRelu,     ///< `maximum(x, 0)`
  kSigmoid,  ///< `sigmoid(x)`
  kTanh,     ///< `tanh(x)`
  kGelu,     ///< `gelu(x)`
};

/// `activation` of each element of `x`. It is a formula, so that it runs in one pass with the steps
/// around it.
FERRY_API Expr activate(Activation activation, Expr x);

/// The gradient of the activation's input `x`, from the gradient `dy` of its output, as a formula.
FERRY_API Expr activation_gradient(Activation activation, const Expr& x, Expr dy);

/// `maximum(x, 0)`, as a formula.
inline Expr relu(Expr x) { return activate(Activation::kRelu, std::move(x)); }

/// A formula that sets each element to 0 with this probability, and divides the others by
/// `1 - probability`. As with `uniform`, the mask depends only on the seed and on the element's
/// row-major index in the output, so the gradient is `dropout(dy, probability, seed)`. Use another
/// seed for each layer and step.
///
/// Throws `kInvalidArgument` unless `probability` is from 0 to 1.
FERRY_API Expr dropout(Expr x, double probability, Expr seed);

/// Options for `linear`.
struct LinearOptions {
  Activation activation = Activation::kNone;  ///< Applied after the bias.
  bool accumulate = false;                    ///< Adds the result to `out`.
  bool transposed = false;                    ///< The weights are [out, in], as in PyTorch.
};

/// `out = activation(x * weights + bias)`, for `x` of [..., in], `weights` of [in, out], `bias` of
/// [out] and `out` of [..., out]. For no bias, pass `{}`. Weights of 16 bits are read as they are,
/// whatever the type of `x`.
FERRY_API void linear(const StreamAt& stream, const AnyView& x, const AnyView& weights,
                      const AnyView& bias, const AnyView& out, const LinearOptions& options = {});

/// Sets each row of `y` to `exp(x)` divided by that row's sum of `exp(x)`. The shapes are equal.
FERRY_API void softmax(const StreamAt& stream, const AnyView& x, const AnyView& y);

/// Computes `dx` for `softmax`, from its output `y` and from `dy`. The shapes are equal.
FERRY_API void softmax_gradient(const StreamAt& stream, const AnyView& y, const AnyView& dy,
                                const AnyView& dx);

/// Sets `y` to the logarithm of the softmax of each row of `x`. The shapes are equal.
FERRY_API void log_softmax(const StreamAt& stream, const AnyView& x, const AnyView& y);

/// Computes `dx` for `log_softmax`, from its output `y` and from `dy`. The shapes are equal.
FERRY_API void log_softmax_gradient(const StreamAt& stream, const AnyView& y, const AnyView& dy,
                                    const AnyView& dx);

/// `y = (x - mean) / sqrt(variance + epsilon) * gain + bias`, with the mean and variance of each
/// row. `x` and `y` have equal shapes, and `gain` and `bias` have the shape of one row.
FERRY_API void layer_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                          const AnyView& bias, const AnyView& y, double epsilon = 1e-5);

/// Computes `dx`, `dgain` and `dbias` for `layer_norm`, from its inputs and `dy`. Each gradient has
/// the shape of the tensor that it belongs to.
FERRY_API void layer_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                                   const AnyView& dy, const AnyView& dx, const AnyView& dgain,
                                   const AnyView& dbias, double epsilon = 1e-5);

/// `y = x / sqrt(mean(x * x) + epsilon) * gain`, with the mean of each row. Shapes are as for
/// `layer_norm`.
FERRY_API void rms_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                        const AnyView& y, double epsilon = 1e-5);

/// Sets `loss`, of rank 0, to the mean over the rows of `-log_softmax(logits)` at each row's label.
/// `logits` is [rows, classes], and `labels` is int32 or int64 of [rows]. A device cannot throw, so
/// a label that is out of range gives NaN.
FERRY_API void cross_entropy(const StreamAt& stream, const AnyView& logits, const AnyView& labels,
                             const AnyView& loss);

/// Sets `dlogits` to the gradient of the loss that `cross_entropy` gives for these inputs.
FERRY_API void cross_entropy_gradient(const StreamAt& stream, const AnyView& logits,
                                      const AnyView& labels, const AnyView& dlogits);

/// `out[i] = table[ids[i]]`. `table` is [entries, width], the ids are int32 or int64, and `out` has
/// a row for each id. An id that is out of range gives a row of NaN.
FERRY_API void embedding(const StreamAt& stream, const AnyView& table, const AnyView& ids,
                         const AnyView& out);

/// Sets row `i` of `dtable` to the sum of the rows of `dy` whose id is `i`, added up as by
/// `scatter_add`. An id that is out of range adds nothing. Shapes and ids are as for `embedding`.
FERRY_API void embedding_gradient(const StreamAt& stream, const AnyView& ids, const AnyView& dy,
                                  const AnyView& dtable);

/// Options for `rotary`.
struct RotaryOptions {
  double base = 10'000;  ///< The base of the angles' frequencies.
  /// Whether a pair is two neighbours, as in GPT-J. If not, it is elements i and i + n / 2, as in
  /// Llama.
  bool interleaved = false;
};

/// Rotary position embedding: rotates pair i of each row of n elements by the angle
/// `position * base^(-2i / n)`. `x` and `y` have equal shapes, and n is even. The positions are
/// int32 or int64, and broadcast to one for each row: [tokens, 1] for `x` of [tokens, heads, n].
///
/// Throws `kInvalidArgument` unless `base` is positive and finite.
FERRY_API void rotary(const StreamAt& stream, const AnyView& x, const AnyView& positions,
                      const AnyView& y, const RotaryOptions& options = {});

/// Options for `attention`.
struct AttentionOptions {
  /// Whether each query sees only the keys up to its own position. If there are fewer queries than
  /// keys, the queries are the last of the sequence.
  bool causal = false;
  /// What the scores are multiplied by; `1 / sqrt(depth)` if not given.
  std::optional<double> scale = {};
};

/// `out = softmax(scale * q * transpose(k)) * v` for each head.
///
/// `q` is [heads, queries, depth], `k` is [key heads, keys, depth], `v` is [key heads, keys, width]
/// and `out` is [heads, queries, width]. All four may have a batch axis in front.
///
/// The number of key heads divides the number of heads, and neighbouring heads share a key head.
/// The working memory grows no faster than the number of keys. Throws `kInvalidShape` if a query
/// would see no key.
FERRY_API void attention(const StreamAt& stream, const AnyView& q, const AnyView& k,
                         const AnyView& v, const AnyView& out,
                         const AttentionOptions& options = {});

/// Causal attention with a cache, in GPT-2's layout. Each row of `qkv`, [tokens, 3 * width], holds
/// a token's queries, keys and values, each head after head. The keys and values are stored in
/// `cache`, [capacity, 2 * width], from row `position`. Each token then attends to the cache's rows
/// up to its own. `out` is [tokens, width].
///
/// Throws `kInvalidShape` if `heads` does not divide the width or the tokens do not fit the cache
/// at `position`, and `kInvalidArgument` if `out` overlaps `cache`.
FERRY_API void causal_attention(const StreamAt& stream, const AnyView& qkv, std::int64_t heads,
                                const AnyView& cache, std::int64_t position, const AnyView& out);

/// Options for `cached_attention`.
struct CachedAttentionOptions {
  /// If given, the queries and the new keys are first rotated as `rotary` does for Llama, pair i by
  /// the angle `position * frequencies[i]`. Anything but float32 of [depth / 2] is `kInvalidShape`.
  AnyView frequencies = {};
  /// As in `AttentionOptions`.
  std::optional<double> scale = {};
};

/// One step of decoding, with separate caches of keys and values. `q` and `out` are
/// [tokens, heads, depth], and `k` and `v` are [tokens, key heads, depth]. `k` and `v` are stored
/// in `keys` and `values`, [capacity, key heads, depth], from row `position`. Each token then
/// attends to the caches' rows up to its own.
///
/// `position` is a number, or an int32 or int64 tensor of rank 0. With a tensor, one captured
/// `Graph` serves every step. The caches must then be finite throughout, so fill them with zeros
/// first. A device cannot throw, so if the tensor's position leaves no room for the tokens, `out`
/// becomes NaN and the caches stay as they were.
///
/// Throws `kInvalidArgument` if `position` is any other formula or is a number that leaves no room,
/// or if any two of `keys`, `values` and `out` overlap.
FERRY_API void cached_attention(const StreamAt& stream, const AnyView& q, const AnyView& k,
                                const AnyView& v, const AnyView& keys, const AnyView& values,
                                const Expr& position, const AnyView& out,
                                const CachedAttentionOptions& options = {});

}  // namespace ferry::ops
