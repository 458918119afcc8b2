// BLAS, on row-major tensors. Level 1 takes views of any shape, and puts a scalar in a tensor of
// rank 0.
#pragma once

#include <cstdint>

#include "ferry/framework/api.h"
#include "ferry/ops/stream_at.h"
#include "ferry/tensor/shared_tensor.h"

namespace ferry::ops {

/// y += alpha x. With alpha 0, x is not read, so its NaN does not spread.
FERRY_API void axpy(const StreamAt& stream, double alpha, const AnyView& x, const AnyView& y);
FERRY_API void scal(const StreamAt& stream, double alpha, const AnyView& x);
/// y = x, for any one type of number. `assign` also converts.
FERRY_API void copy(const StreamAt& stream, const AnyView& x, const AnyView& y);
FERRY_API void swap(const StreamAt& stream, const AnyView& x, const AnyView& y);
FERRY_API void dot(const StreamAt& stream, const AnyView& x, const AnyView& y, const AnyView& out);
/// Overflows only if the result does.
FERRY_API void nrm2(const StreamAt& stream, const AnyView& x, const AnyView& out);
FERRY_API void asum(const StreamAt& stream, const AnyView& x, const AnyView& out);

struct GemmOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  double alpha = 1;         // With 0, NaN in the inputs does not spread.
  double beta = 0;          // With 0, the output is not read.
  bool allow_tf32 = false;  // Faster on recent cards, with 10 bits of precision in the products.
};

/// y = alpha op(a) x + beta y
FERRY_API void gemv(const StreamAt& stream, const AnyTensor& a, const AnyTensor& x,
                    const AnyTensor& y, const GemmOptions& options = {});
/// The same for a band matrix with `below` diagonals under the main one. `band` has a row for each
/// of its rows, and holds element (i, j) at (i, j - i + below). The corners that lie outside the
/// matrix may hold anything.
FERRY_API void gbmv(const StreamAt& stream, const AnyView& band, std::int64_t below,
                    const AnyView& x, const AnyView& y, const GemmOptions& options = {});
/// c = alpha op(a) op(b) + beta c. Tensors of rank 3 are batches. All three have one floating-point
/// type, or else c is float32 and the inputs are any of float32, float16 and bfloat16. The 16-bit
/// types are summed in float32.
///
/// If the operands do not fit the device together, this and `gemv` work by tiles, and a result that
/// does not fit goes to the host as it is made. The 16-bit types keep all of k in each tile, and
/// fall back to the host if there is no room for tiles of 16 x 16. A failure between two tiles
/// leaves c partly updated.
FERRY_API void gemm(const StreamAt& stream, const AnyTensor& a, const AnyTensor& b,
                    const AnyTensor& c, const GemmOptions& options = {});

namespace detail {
FERRY_API void gemv_of_views(const Stream& stream, const AnyView& a, const AnyView& x,
                             const AnyView& y, const GemmOptions& options);
FERRY_API void gemm_of_views(const Stream& stream, const AnyView& a, const AnyView& b,
                             const AnyView& c, const GemmOptions& options);
}  // namespace detail

/// The same for any mix of views and tensors. A view is used where it lies if its rows or its
/// columns are contiguous, and is packed if not. These are templates only so that a call with
/// tensors alone, which convert to either type, is not ambiguous.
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

}  // namespace ferry::ops
