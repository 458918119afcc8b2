#include "ferry/ops/blas.h"

#include <cmath>

#include "ferry/ops/detail/by_tiles.h"
#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/product.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/detail/sums_of_products.h"
#include "ferry/ops/gpu/thin_product.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {

using detail::Apart;
using detail::Checks;
using detail::evaluate;
using detail::Graph;
using detail::Op;
using detail::Product;

namespace {

/// `Handle` is `AnyTensor` or `AnyView`.
template <class Handle>
void checked_gemm(const Stream& stream, const Handle& a, const Handle& b, const Handle& c,
                  const GemmOptions& options) {
  constexpr char kRule[] =
      "op(a) of [m, k], op(b) of [k, n] and c of [m, n], or equal batches of them";
  const Checks checks("gemm", {&a, &b, &c}, Checks::Needs::kProduct);
  const std::size_t rank = c.shape().rank();
  checks.shapes((rank == 2 || rank == 3) && a.shape().rank() == rank && b.shape().rank() == rank,
                kRule);
  const auto rows = [&](const Handle& x, bool transposed) {
    return x.shape()[rank - 2 + transposed];
  };
  const std::int64_t m = rows(c, false);
  const std::int64_t n = rows(c, true);
  const std::int64_t k = rows(b, options.transpose_b);
  checks.shapes(rows(a, options.transpose_a) == m && rows(a, !options.transpose_a) == k &&
                    rows(b, !options.transpose_b) == n &&
                    (rank == 2 || (a.shape()[0] == c.shape()[0] && b.shape()[0] == c.shape()[0])),
                kRule);
  if (c.size() == 0) return;
  const Device device = stream.device();
  if (rank == 2 && m <= gpu::kMostThinRows &&
      gpu::try_thin(stream, {a, b, {}, c, m, n, k, options, Activation::kNone}))
    return;
  const auto at_once = [&] {
    if constexpr (std::is_same_v<Handle, AnyTensor>) {
      // Tensors need no look at their layout, which keeps a small product quick.
      const bool is_plain =
          a.dtype() == c.dtype() && b.dtype() == c.dtype() && k <= detail::kLongestPlainSum;
      if (is_plain && (std::min(m, n) > 1 || device.hardware().backend != "opencl"))
        return run(stream, Gemm{Apart(a, c), Apart(b, c), c, options, rank == 3 ? c.shape()[0] : 1,
                                m, n, k});
    }
    multiply(stream, Product::of(a, b, c, options).apart(stream));
  };
  if (!detail::works_by_tiles(device)) return at_once();
  if (!detail::may_fit(device, a, b, c) || !detail::finds_room(at_once))
    multiply_by_tiles(stream, Product::of(a, b, c, options));
}

template <class Handle>
void checked_gemv(const Stream& stream, const Handle& a, const Handle& x, const Handle& y,
                  const GemmOptions& options) {
  const bool transposed = options.transpose_a;
  Checks("gemv", {&a, &x, &y}, Checks::Needs::kProduct)
      .shapes(a.shape().rank() == 2 && x.shape() == Shape{a.shape()[!transposed]} &&
                  y.shape() == Shape{a.shape()[transposed]},
              "op(a) of [m, n], x of [n] and y of [m]");
  // As a row: y' = x' op(a)'.
  checked_gemm(stream, x.reshaped({1, x.size()}), a, y.reshaped({1, y.size()}),
               {false, !transposed, options.alpha, options.beta});
}

}  // namespace

void axpy(const StreamAt& stream, double alpha, const AnyView& x, const AnyView& y) {
  Checks("axpy", {&x, &y}).same_shapes();
  // With alpha 0, y is still assigned, so that one which cannot be written is refused.
  evaluate("axpy", stream, y, alpha == 0 ? Expr(y) : x * alpha + y);
}

void scal(const StreamAt& stream, double alpha, const AnyView& x) {
  Checks("scal", {&x}).same_shapes();
  evaluate("scal", stream, x, x * alpha);
}

void copy(const StreamAt& stream, const AnyView& x, const AnyView& y) {
  Checks("copy", {&x, &y}, Checks::Needs::kOneNumber).same_shapes();
  evaluate("copy", stream, y, x);
}

void swap(const StreamAt& stream, const AnyView& x, const AnyView& y) {
  Checks("swap", {&x, &y}, Checks::Needs::kOneNumber).same_shapes();
  if (x.is_read_only() || y.is_read_only())
    throw Error(ErrorCode::kInvalidArgument, "swap: a tensor is read-only");
  if (!x.overlaps(y)) {
    const Expr old_x = x, old_y = y;
    return evaluate(stream,
                    {"swap", x.shape(), std::array<detail::Result, 2>{{{x, old_y}, {y, old_x}}}});
  }
  const AnyTensor old_x(x.dtype(), x.shape());
  evaluate("swap", stream, old_x, x);
  evaluate("swap", stream, x, y);
  evaluate("swap", stream, y, old_x);
}

void dot(const StreamAt& stream, const AnyView& x, const AnyView& y, const AnyView& out) {
  Checks("dot", {&x, &y, &out})
      .shapes(x.shape() == y.shape() && out.shape().rank() == 0, "two equal shapes and a scalar");
  detail::reduce("dot", stream, Op::kSum, x * y, x.shape(), out);
}

void nrm2(const StreamAt& stream, const AnyView& x, const AnyView& out) {
  Checks("nrm2", {&x, &out}).shapes(out.shape().rank() == 0, "a scalar for its result");
  if (x.size() == 0) return evaluate("nrm2", stream, out, 0.0);
  const Expr largest = Graph::fold(Op::kMax, abs(x));
  const Expr unit = select(less(0.0, largest) * less(largest, INFINITY), largest, 1.0);
  const Expr scaled = x / unit;
  const Expr norm = sqrt(Graph::fold(Op::kSum, scaled * scaled)) * unit;
  const Shape ones(std::vector<std::int64_t>(x.shape().rank(), 1));
  const AnyView result = out.reshaped(ones);
  evaluate(stream, {"nrm2", x.shape(), std::array{detail::Result{result, norm, true}}, &ones});
}

void asum(const StreamAt& stream, const AnyView& x, const AnyView& out) {
  Checks("asum", {&x, &out}).shapes(out.shape().rank() == 0, "a scalar for its result");
  detail::reduce("asum", stream, Op::kSum, abs(x), x.shape(), out);
}

void gbmv(const StreamAt& stream, const AnyView& band, std::int64_t below, const AnyView& x,
          const AnyView& y, const GemmOptions& options) {
  const bool transposed = options.transpose_a;
  const Shape& stored = band.shape();
  const Checks checks("gbmv", {&band, &x, &y});
  checks.shapes(stored.rank() == 2 && x.shape().rank() == 1 && y.shape().rank() == 1 &&
                    (transposed ? x : y).shape()[0] == stored[0],
                "a band of [m, below + 1 + above], and x and y that suit op(a)");
  checks.number(below >= 0 && below < stored[1],
                "a band of [m, below + 1 + above] for its count below", below);
  const AnyView out = detail::with_last_axis(y);
  const Expr kept = options.beta == 0 ? Expr(0.0) : out * options.beta;
  if (options.alpha == 0) return evaluate("gbmv", stream, out, kept);
  // Each element of y is a row of the job, with a term for each diagonal.
  const Expr own = Graph::position(1), offset = column() - below;
  const Expr other = transposed ? own - offset : own + offset;
  const Expr term =
      (transposed ? Graph::gather(band, 1, other) : Expr(band)) * Graph::gather(x, 0, other);
  const Expr inside = select(less(other, 0), 0.0, select(less(other, x.size()), term, 0.0));
  const Expr result = Graph::fold(Op::kSum, inside) * options.alpha + kept;
  evaluate(
      stream,
      {"gbmv", {y.size(), stored[1]}, std::array{detail::Result{out, result, true}}, &out.shape()});
}

void gemv(const StreamAt& stream, const AnyTensor& a, const AnyTensor& x, const AnyTensor& y,
          const GemmOptions& options) {
  checked_gemv(stream, a, x, y, options);
}

void gemm(const StreamAt& stream, const AnyTensor& a, const AnyTensor& b, const AnyTensor& c,
          const GemmOptions& options) {
  checked_gemm(stream, a, b, c, options);
}

void detail::gemv_of_views(const Stream& stream, const AnyView& a, const AnyView& x,
                           const AnyView& y, const GemmOptions& options) {
  checked_gemv(stream, a, x, y, options);
}

void detail::gemm_of_views(const Stream& stream, const AnyView& a, const AnyView& b,
                           const AnyView& c, const GemmOptions& options) {
  checked_gemm(stream, a, b, c, options);
}

}  // namespace ferry::ops
