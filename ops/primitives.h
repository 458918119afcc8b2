// The operations that a backend can take over with `implement`. Ferry's other operations are built
// from these.
//
// Each struct holds the arguments of one call. They have been checked, and outputs are not empty.
// An output overlaps an input only where its comment says so. The references last only for the
// call, so acquire the tensors before you return.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/ops/nn.h"
#include "ferry/ops/registry.h"

namespace ferry::ops {

/// An `Expr` with its broadcasting worked out, as `Map` and `Reduce` get it. Its elements are
/// numbered from 0 to `size - 1` in row-major order.
struct Formula {
  /// One part of an index: element `i` of the formula reads an input at the sum, over that input's
  /// terms, of `i / divisor % extent * stride`.
  struct Term {
    std::int64_t divisor;  ///< The formula's elements for each step along this axis.
    std::int64_t extent;   ///< The number of steps along this axis.
    std::int64_t stride;   ///< The input's elements for each step.
  };
  /// A tensor that the formula reads.
  struct Input {
    AnyTensor tensor;         ///< Has the formula's `dtype`, or is int32.
    bool is_dense;            ///< Element `i` of the formula reads index `i` itself.
    std::vector<Term> terms;  ///< How to find the index otherwise.
  };

  std::string code;             ///< `Expr::Step`s in postfix order.
  std::vector<Input> inputs;    ///< Each distinct tensor, once.
  std::vector<int> uses;        ///< For each `kTensor` in `code`, its index in `inputs`.
  std::vector<double> numbers;  ///< The value of each `kNumber` in `code`.
  DType dtype;                  ///< The type to compute in: float32 or float64.
  std::int64_t size;            ///< The number of elements.
  std::int64_t columns;         ///< The last extent: `kColumn` is `i % columns`.
};

/// Stores each element of a formula, as `assign` does.
struct Map {
  static constexpr char kName[] = "map";  ///< Identifies the operation.
  const Formula& formula;                 ///< What to compute.
  const AnyTensor& out;                   ///< May be one of the formula's dense inputs.
};

/// Reduces each run of `formula.size / out.size()` consecutive elements, at least one, to a value.
struct Reduce {
  static constexpr char kName[] = "reduce";  ///< Identifies the operation.
  /// What a run is reduced to.
  enum class Kind {
    kSum,     ///< The sum.
    kMax,     ///< The largest value.
    kArgmax,  ///< The index of the first largest value within its run.
  };
  Kind kind;               ///< Which reduction.
  const Formula& formula;  ///< The values to reduce.
  const AnyTensor& out;    ///< Has an element for each run.
};

/// `c = alpha * op(a) * op(b) + beta * c`, for a batch of dense matrices. If `beta` is 0, do not
/// read `c`. After `kOutOfMemory`, `gemm` tries again by tiles, so throw that error before changing
/// `c`.
struct Gemm {
  static constexpr char kName[] = "gemm";  ///< Identifies the operation.
  const AnyTensor& a;                      ///< The left factor.
  const AnyTensor& b;                      ///< The right factor.
  const AnyTensor& c;                      ///< The result.
  GemmOptions options;                     ///< The transpositions, `alpha` and `beta`.
  std::int64_t batch;                      ///< The number of products.
  std::int64_t m;                          ///< The rows of `op(a)` and `c`.
  std::int64_t n;                          ///< The columns of `op(b)` and `c`.
  std::int64_t k;                          ///< The columns of `op(a)`, and the rows of `op(b)`.
};

/// A `Gemm` of views, of which at least one is not dense. Each row is contiguous, so the stride of
/// the axis before the last is BLAS's leading dimension, unless that axis has the extent 1.
///
/// Implementing it is optional. It is used only if it was implemented for the backend after `Gemm`
/// was. Otherwise the views are copied to dense tensors, and `Gemm` does the work.
struct StridedGemm {
  static constexpr char kName[] = "strided_gemm";  ///< Identifies the operation.
  const AnyView& a;                                ///< The left factor.
  const AnyView& b;                                ///< The right factor.
  const AnyView& c;                                ///< The result.
  GemmOptions options;                             ///< The transpositions, `alpha` and `beta`.
  std::int64_t batch;                              ///< The number of products.
  std::int64_t m;                                  ///< The rows of `op(a)` and `c`.
  std::int64_t n;                                  ///< The columns of `op(b)` and `c`.
  std::int64_t k;  ///< The columns of `op(a)`, and the rows of `op(b)`.
};

/// `c = activation(op(a) * op(b) + bias) + beta * c`. Implementing it is optional: without it,
/// `Gemm` and `Map` do the work.
struct Linear {
  static constexpr char kName[] = "linear";  ///< Identifies the operation.
  Gemm product;                              ///< The matrices and their sizes.
  const AnyTensor& bias;                     ///< Of [n], and added to each row.
  Activation activation;                     ///< Applied after the bias.
};

/// The arguments of `softmax` or `log_softmax`.
struct Softmax {
  static constexpr char kName[] = "softmax";  ///< Identifies the operation.
  const AnyTensor& x;                         ///< The input.
  const AnyTensor& out;                       ///< The output, which may be `x`.
  std::int64_t columns;                       ///< The length of a row.
  bool logarithm;                             ///< True for `log_softmax`.
};

/// The arguments of `layer_norm`.
struct LayerNorm {
  static constexpr char kName[] = "layer_norm";  ///< Identifies the operation.
  const AnyTensor& x;                            ///< The input.
  const AnyTensor& gain;                         ///< Multiplies each normalised row.
  const AnyTensor& bias;                         ///< Added to each row last.
  const AnyTensor& out;                          ///< The output, which may be `x`.
  double epsilon;                                ///< Added to the variance.
};

/// The arguments of `cross_entropy` or `cross_entropy_gradient`. Implementing it is optional:
/// without it, `Softmax` and formulas do the work.
struct CrossEntropy {
  static constexpr char kName[] = "cross_entropy";  ///< Identifies the operation.
  const AnyTensor& logits;                          ///< [rows, classes], and not empty.
  const AnyTensor& labels;                          ///< int32 of [rows].
  const AnyTensor& out;  ///< The mean loss, or its gradient, which may be `logits`.
  bool gradient;         ///< Whether `out` is the gradient.
};

/// The arguments of `embedding`.
struct Embedding {
  static constexpr char kName[] = "embedding";  ///< Identifies the operation.
  const AnyTensor& table;                       ///< [entries, width].
  const AnyTensor& ids;                         ///< int32. An id that is out of range gives NaN.
  const AnyTensor& out;                         ///< Has a row for each id.
};

/// The arguments of `causal_attention`, with its cache cut in two.
struct Attention {
  static constexpr char kName[] = "causal_attention";  ///< Identifies the operation.
  const AnyTensor& qkv;                                ///< [tokens, 3 * width].
  const AnyTensor& past;                               ///< The cache's rows before these tokens.
  const AnyTensor& fresh;  ///< The cache's rows for these tokens, to be written.
  const AnyTensor& out;    ///< [tokens, width].
  std::int64_t heads;      ///< The number of heads, which divides the width.
};

}  // namespace ferry::ops
