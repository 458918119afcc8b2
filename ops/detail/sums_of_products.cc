#include "ferry/ops/detail/sums_of_products.h"

#include <algorithm>

#include "ferry/ops/detail/task.h"
#include "ferry/ops/gpu/tasks.h"

namespace ferry::ops::detail {
namespace {

constexpr char kGemm[] = "gemm";

/// With beta 0, c is not read.
Expr plus_kept(Expr sums, double beta, const AnyView& c) {
  return beta == 0 ? std::move(sums) : std::move(sums) + c * beta;
}

/// Sets c from sums along the axis for which `kept` has 1. `kept` is c in the rank of `shape`.
void finish(const Stream& stream, const GemmOptions& options, const Shape& shape, const Expr& terms,
            const AnyView& kept) {
  const Expr result = plus_kept(Graph::fold(Op::kSum, terms) * options.alpha, options.beta, kept);
  evaluate(stream, {kGemm, shape, std::array{Result{kept, result, true}}, &kept.shape()});
}

void as_one_reduction(const Stream& stream, const Product& product) {
  const auto [batch, m, n, k] = product.sizes();
  const Expr left = product.a.reshaped({batch, m, k, 1}),
             right = product.b.reshaped({batch, 1, k, n});
  // A fold takes the order of its axes from its first tensor, which should be the larger.
  finish(stream, product.options, {batch, m, k, n}, m > n ? left * right : right * left,
         product.c.reshaped({batch, m, 1, n}));
}

/// Multiplies parts of k as a batch, and sums the results.
void by_parts_of_k(const Stream& stream, const AnyView& a, const AnyView& b, const AnyView& c,
                   const GemmOptions& options) {
  constexpr std::int64_t kPart = kLongestPlainSum / 4;
  const std::int64_t m = c.shape()[0], n = c.shape()[1], k = b.shape()[0];
  const std::int64_t whole = k / kPart, end = whole * kPart;
  const AnyView parts =
      AnyTensor(DType::kFloat32, {whole + (end < k), m, n}, "gemm's partial sums");
  const GemmOptions plain{.allow_tf32 = options.allow_tf32};
  multiply(stream, {a.block({{0, m}, {0, end}}).reshaped({m, whole, kPart}).permute({1, 0, 2}),
                    b.slice(0, end).reshaped({whole, kPart, n}), parts.slice(0, whole), plain});
  if (end < k)
    multiply(stream, {a.block({{0, m}, {end, k}}), b.slice(end, k),
                      parts.slice(whole, whole + 1).reshaped({m, n}), plain});
  finish(stream, options, parts.shape(), parts, c.reshaped({1, m, n}));
}

}  // namespace

void add_sums(const Stream& stream, const AnyView& sums, double beta, const AnyView& c) {
  evaluate(kGemm, stream, c, plus_kept(sums, beta, c));
}

bool try_as_sums(const Stream& stream, const Product& product) {
  const auto [batch, m, n, k] = product.sizes();
  const Device device = stream.device();
  if (k < 2 || product.options.alpha == 0 || !runs_tasks(device)) return false;
  const bool is_thin = std::min(m, n) == 1;
  const bool is_long = k > kLongestPlainSum && product.c.dtype() != DType::kFloat64;
  // cuBLAS is good at a thin product if the types are the same, and the host's loops at any.
  const bool has_no_better = gpu::serves(device) && (device.hardware().backend != "cuda" ||
                                                     product.a.dtype() != product.b.dtype());
  if ((is_thin && has_no_better) || (is_long && (is_thin || m * n <= 16))) {
    as_one_reduction(stream, product);
    return true;
  }
  // For a very large c, the partial sums would outweigh the inputs.
  if (!is_long || m * n > 1 << 22) return false;
  // A product that fails is tried again by tiles, so c must change in one step.
  const AnyView sums =
      batch == 1 ? product.c : AnyTensor(DType::kFloat32, product.c.shape(), "gemm's sums");
  GemmOptions options = product.options;
  if (batch > 1) options.beta = 0;
  for (std::int64_t i = 0; i < batch; ++i) {
    const auto only = [&](const AnyView& x) {
      return x.shape().rank() == 2 ? x : x.slice(i, i + 1).reshaped({x.shape()[1], x.shape()[2]});
    };
    by_parts_of_k(stream, only(product.a), only(product.b), only(sums), options);
  }
  if (batch > 1) add_sums(stream, sums, product.options.beta, product.c);
  return true;
}

}  // namespace ferry::ops::detail
