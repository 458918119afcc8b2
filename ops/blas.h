// BLAS, on row-major tensors.
//
// Every function here that takes a `stream` is an operation: ops.h says when it blocks, what it
// throws and which types it takes. The functions from `axpy` to `asum` treat a view of any shape as
// a vector.
#pragma once

#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/ops/stream_at.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::ops {

/// `y += alpha * x`, for equal shapes. If `alpha` is 0, `x` is not read, so a NaN in `x` does not
/// reach `y`.
FERRY_API void axpy(const StreamAt& stream, double alpha, const AnyView& x, const AnyView& y);

/// `x *= alpha`.
FERRY_API void scal(const StreamAt& stream, double alpha, const AnyView& x);

/// `y = x`, for equal shapes. Both have one type, which may be any that formulas take. To convert
/// between types, use `assign`.
FERRY_API void copy(const StreamAt& stream, const AnyView& x, const AnyView& y);

/// Exchanges the elements of `x` and `y`. Shapes and types are as for `copy`.
FERRY_API void swap(const StreamAt& stream, const AnyView& x, const AnyView& y);

/// Puts the sum of `x * y` in `out`, which has rank 0. `x` and `y` have equal shapes.
FERRY_API void dot(const StreamAt& stream, const AnyView& x, const AnyView& y, const AnyView& out);

/// Puts the Euclidean norm of `x` in `out`, which has rank 0. It overflows only if the norm itself
/// is too large, and not if the squares are.
FERRY_API void nrm2(const StreamAt& stream, const AnyView& x, const AnyView& out);

/// Puts the sum of the absolute values of `x` in `out`, which has rank 0.
FERRY_API void asum(const StreamAt& stream, const AnyView& x, const AnyView& out);

/// Options for `gemm`, `gemv` and `gbmv`. The last two ignore `transpose_b` and `allow_tf32`.
struct GemmOptions {
  /// Whether `op(a)` is the transpose of `a`, and not `a` itself.
  bool transpose_a = false;
  /// The same for `op(b)`.
  bool transpose_b = false;
  /// Scales the product. If it is 0, a NaN in the inputs does not reach the output.
  double alpha = 1;
  /// Scales the old contents of the output. If it is 0, the output is not read.
  double beta = 0;
  /// Lets an NVIDIA card multiply float32 as TF32, which is faster but has 10 bits of precision.
  bool allow_tf32 = false;
};

/// `y = alpha * op(a) * x + beta * y`, for `op(a)` of [m, n], `x` of [n] and `y` of [m]. Types, and
/// operands that do not fit the device, are as for `gemm`.
FERRY_API void gemv(const StreamAt& stream, const AnyTensor& a, const AnyTensor& x,
                    const AnyTensor& y, const GemmOptions& options = {});

/// `y = alpha * op(a) * x + beta * y`, where `a` is a band matrix with `below` diagonals under the
/// main diagonal. `band` is [rows, below + 1 + above], and holds element (i, j) of `a` at
/// (i, j - i + below). The corners of `band` that lie outside the matrix may hold anything.
///
/// Throws `kInvalidShape` unless `below` is at least 0 and less than the width of `band`.
FERRY_API void gbmv(const StreamAt& stream, const AnyView& band, std::int64_t below,
                    const AnyView& x, const AnyView& y, const GemmOptions& options = {});

/// `c = alpha * op(a) * op(b) + beta * c`, for `op(a)` of [m, k], `op(b)` of [k, n] and `c` of
/// [m, n]. Tensors of rank 3 are batches of such matrices, with equal first extents.
///
/// All three have one floating-point type, or else `c` is float32 and each input is float32,
/// float16 or bfloat16. The 16-bit types are summed in float32.
///
/// If the operands do not fit the device together, the product runs by tiles, and a result that
/// does not fit goes to the host as it is made. The 16-bit types keep all of k in each tile, and
/// fall back to the host if there is no room for tiles of 16 x 16. A failure between two tiles
/// leaves `c` partly updated.
FERRY_API void gemm(const StreamAt& stream, const AnyTensor& a, const AnyTensor& b,
                    const AnyTensor& c, const GemmOptions& options = {});

namespace detail {
FERRY_API void gemv_of_views(const Stream& stream, const AnyView& a, const AnyView& x,
                             const AnyView& y, const GemmOptions& options);
FERRY_API void gemm_of_views(const Stream& stream, const AnyView& a, const AnyView& b,
                             const AnyView& c, const GemmOptions& options);
}  // namespace detail

///@{
/// `gemv` and `gemm` for any mix of views and tensors. A view is used in place if its rows or its
/// columns are contiguous, and is otherwise copied to a dense temporary. These are templates only
/// so that a call with tensors alone, which convert to either type, is not ambiguous.
template <class = void>
void gemv(const StreamAt& stream, const AnyView& a, const AnyView& x, const AnyView& y,
          const GemmOptions& options = {}) {
  detail::gemv_of_views(stream, a, x, y, options);
}
template <class = void>
void gemm(const StreamAt& stream, const AnyView& a, const AnyView& b, const AnyView& c,
          const GemmOptions& options = {}) {
  detail::gemm_of_views(stream, a, b, c, options);
}
///@}

}  // namespace ferry::ops
