// The operations that a backend can implement. All others are made of these.
//
// Their arguments have been checked, and outputs are not empty. An output overlaps an input only
// where it says so.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/ops/nn.h"
#include "ferry/ops/registry.h"

namespace ferry::ops {

/// An `Expr` with its broadcasting worked out.
struct Formula {
  /// Adds i / divisor % extent * stride to the index of element i in an input.
  struct Term {
    std::int64_t divisor;
    std::int64_t extent;
    std::int64_t stride;
  };
  struct Input {
    AnyTensor tensor;
    bool is_dense;  // Its index is i itself.
    std::vector<Term> terms;
  };

  std::string code;
  std::vector<Input> inputs;  // Each one once.
  std::vector<int> uses;      // The input of each kTensor.
  std::vector<double> numbers;
  DType dtype;
  std::int64_t size;
  std::int64_t columns;
};

struct Map {
  static constexpr char kName[] = "map";
  const Formula& formula;
  const AnyTensor& out;  // May be a dense input.
};

struct Reduce {
  static constexpr char kName[] = "reduce";
  enum class Kind { kSum, kMax, kArgmax };
  Kind kind;
  const Formula& formula;
  const AnyTensor& out;  // Each element is of the next size / out.size() values, at least one.
};

/// c = alpha op(a) op(b) + beta c, for `batch` products of m x k by k x n. With beta 0, c is not
/// read. After `kOutOfMemory`, `gemm` tries again by tiles, so throw that before changing c.
struct Gemm {
  static constexpr char kName[] = "gemm";
  const AnyTensor& a;
  const AnyTensor& b;
  const AnyTensor& c;
  GemmOptions options;
  std::int64_t batch, m, n, k;
};

/// `Gemm` of views, of which at least one is not dense. Each row is contiguous, so the stride of
/// the axis before the last is BLAS's leading dimension, unless that axis has one index.
///
/// Optional, and used only if it was implemented for the backend after `Gemm` was. Otherwise the
/// views are packed, and `Gemm` does the work.
struct StridedGemm {
  static constexpr char kName[] = "strided_gemm";
  const AnyView& a;
  const AnyView& b;
  const AnyView& c;
  GemmOptions options;
  std::int64_t batch, m, n, k;
};

/// c = activation(op(a) op(b) + bias) + beta c. Optional: without it, `Gemm` and `Map` do the work.
struct Linear {
  static constexpr char kName[] = "linear";
  Gemm product;
  const AnyTensor& bias;
  Activation activation;
};

struct Softmax {
  static constexpr char kName[] = "softmax";
  const AnyTensor& x;
  const AnyTensor& out;  // May be x.
  std::int64_t columns;
  bool logarithm;
};

struct LayerNorm {
  static constexpr char kName[] = "layer_norm";
  const AnyTensor& x;
  const AnyTensor& gain;
  const AnyTensor& bias;
  const AnyTensor& out;  // May be x.
  double epsilon;
};

/// The mean loss, or its gradient. Optional: without it, `Softmax` and formulas do the work.
struct CrossEntropy {
  static constexpr char kName[] = "cross_entropy";
  const AnyTensor& logits;  // Not empty.
  const AnyTensor& labels;
  const AnyTensor& out;  // The gradient may be the logits.
  bool gradient;
};

struct Embedding {
  static constexpr char kName[] = "embedding";
  const AnyTensor& table;
  const AnyTensor& ids;
  const AnyTensor& out;
};

struct Attention {
  static constexpr char kName[] = "causal_attention";
  const AnyTensor& qkv;
  const AnyTensor& past;   // The cache's earlier rows.
  const AnyTensor& fresh;  // Its rows for these tokens, to be written.
  const AnyTensor& out;
  std::int64_t heads;
};

}  // namespace ferry::ops
