// Neural-network operations. Rows are along the last axis, and `dy` is the gradient of the output.
//
// Their tensors are all float64, or any mix of float32, float16 and bfloat16, which computes in
// float32.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ops/blas.h"
#include "ferry/ops/expression.h"

namespace ferry::ops {

enum class Activation { kNone, kRelu, kSigmoid, kTanh, kGelu };

/// Formulas, so that they fuse with their neighbours. The gradient takes the activation's input.
FERRY_API Expr activate(Activation activation, Expr x);
FERRY_API Expr activation_gradient(Activation activation, const Expr& x, Expr dy);
inline Expr relu(Expr x) { return activate(Activation::kRelu, std::move(x)); }

/// Sets each element to 0 with this probability, and divides the others by 1 - probability. The
/// mask depends only on the seed and the element's row-major index in the output, as `uniform`
/// does, so the gradient is `dropout(dy, probability, seed)`. Use another seed for each layer and
/// step.
FERRY_API Expr dropout(Expr x, double probability, Expr seed);

struct LinearOptions {
  Activation activation = Activation::kNone;
  bool accumulate = false;  // Adds the result to `out`.
  bool transposed = false;  // The weights are [out, in], as PyTorch keeps them.
};

/// out = activation(x weights + bias), for x of [..., in] and weights of [in, out]. For no bias,
/// pass `{}`. Weights of 16 bits are read as they are, whatever the type of x.
FERRY_API void linear(const StreamAt& stream, const AnyView& x, const AnyView& weights,
                      const AnyView& bias, const AnyView& out, const LinearOptions& options = {});

FERRY_API void softmax(const StreamAt& stream, const AnyView& x, const AnyView& y);
FERRY_API void softmax_gradient(const StreamAt& stream, const AnyView& y, const AnyView& dy,
                                const AnyView& dx);
FERRY_API void log_softmax(const StreamAt& stream, const AnyView& x, const AnyView& y);
FERRY_API void log_softmax_gradient(const StreamAt& stream, const AnyView& y, const AnyView& dy,
                                    const AnyView& dx);

FERRY_API void layer_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                          const AnyView& bias, const AnyView& y, double epsilon = 1e-5);
FERRY_API void layer_norm_gradient(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                                   const AnyView& dy, const AnyView& dx, const AnyView& dgain,
                                   const AnyView& dbias, double epsilon = 1e-5);

/// y = x / sqrt(mean(x * x) + epsilon) * gain, for each row.
FERRY_API void rms_norm(const StreamAt& stream, const AnyView& x, const AnyView& gain,
                        const AnyView& y, double epsilon = 1e-5);

/// The mean over `logits` of [rows, classes], with an int32 or int64 label for each row, into
/// `loss` of rank 0. A device cannot throw, so a label that is out of range gives NaN.
FERRY_API void cross_entropy(const StreamAt& stream, const AnyView& logits, const AnyView& labels,
                             const AnyView& loss);
FERRY_API void cross_entropy_gradient(const StreamAt& stream, const AnyView& logits,
                                      const AnyView& labels, const AnyView& dlogits);

/// out[i] = table[ids[i]], for int32 or int64 ids. An id that is out of range gives NaN.
FERRY_API void embedding(const StreamAt& stream, const AnyView& table, const AnyView& ids,
                         const AnyView& out);

/// Each row of `dtable` becomes the sum of the rows of `dy` whose id is its own, as `scatter_add`
/// would give it. An id that is out of range adds nothing.
FERRY_API void embedding_gradient(const StreamAt& stream, const AnyView& ids, const AnyView& dy,
                                  const AnyView& dtable);

struct RotaryOptions {
  double base = 10'000;
  /// Whether a pair is two neighbours, as in GPT-J, and not elements i and i + n / 2, as in Llama.
  bool interleaved = false;
};

/// Turns pair i of each row of n elements by the angle position * base^(-2i / n). The positions are
/// int32 or int64, and broadcast to one for each row: [tokens, 1] for x of [tokens, heads, n].
FERRY_API void rotary(const StreamAt& stream, const AnyView& x, const AnyView& positions,
                      const AnyView& y, const RotaryOptions& options = {});

struct AttentionOptions {
  /// The queries are the last of the sequence, and each sees the keys up to its own.
  bool causal = false;
  /// What the scores are multiplied by; 1 / sqrt(depth) if not given.
  std::optional<double> scale = {};
};

/// out = softmax(scale q k') v for each head. q is [heads, queries, depth], k is [key heads, keys,
/// depth], v is [key heads, keys, width] and out is [heads, queries, width]; all four may have a
/// batch axis in front. Neighbouring heads share a key head if there are fewer of those. The memory
/// that it takes grows no faster than the number of keys.
FERRY_API void attention(const StreamAt& stream, const AnyView& q, const AnyView& k,
                         const AnyView& v, const AnyView& out,
                         const AttentionOptions& options = {});

/// Each row of `qkv` is a token's queries, keys and values, head after head: [tokens, 3 * width].
/// Their keys and values go into `cache`, [capacity, 2 * width], from row `position`, and each
/// token attends to the rows up to its own. `out` is [tokens, width].
FERRY_API void causal_attention(const StreamAt& stream, const AnyView& qkv, std::int64_t heads,
                                const AnyView& cache, std::int64_t position, const AnyView& out);

struct CachedAttentionOptions {
  /// If given, float32 of [depth / 2]. The queries and the new keys are first turned as `rotary`
  /// does it for Llama, pair i by the angle position * frequencies[i].
  AnyView frequencies = {};
  /// As in `AttentionOptions`.
  std::optional<double> scale = {};
};

/// A step of decoding. q and out are [tokens, heads, depth], and k and v [tokens, key heads,
/// depth]. k and v go into `keys` and `values`, [capacity, key heads, depth], from row `position`,
/// and each token attends to the rows up to its own.
///
/// `position` is a number, or an int32 or int64 tensor of rank 0, with which one graph serves every
/// step. The caches must then be finite throughout, so fill them with zeros first. A device cannot
/// throw, so a tensor's position that leaves no room gives NaN, and the caches stay as they were.
FERRY_API void cached_attention(const StreamAt& stream, const AnyView& q, const AnyView& k,
                                const AnyView& v, const AnyView& keys, const AnyView& values,
                                const Expr& position, const AnyView& out,
                                const CachedAttentionOptions& options = {});

}  // namespace ferry::ops
