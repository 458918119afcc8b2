// Matrix products on CUDA.
#include <algorithm>

#include "ferry/ops/detail/operands.h"
#include "ferry/ops/gpu/cublas_abi.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {
namespace {

// Up to here, a call to cuBLAS takes longer than the work.
constexpr double kSmallProduct = 1 << 20;

struct Product {
  std::int64_t m, n, k;
  std::int64_t a_down, a_across, b_down, b_across;
  double alpha, beta;
  std::int64_t activation;
};

/// With our own kernels, for the shapes that they suit. `bias` may be empty.
bool multiply_quickly(const Stream& stream, const Gemm& op, const AnyTensor& bias,
                      Activation activation) {
  const auto& [a, b, c, options, batch, m, n, k] = op;
  const bool small =
      static_cast<double>(m) * n * std::max<std::int64_t>(k, 1) <= kSmallProduct && k <= 1024;
  const bool row = m == 1 && n >= 256;
  if (batch != 1 || c.dtype().size < 4 || !(small || row)) return false;
  const Product shape{m,
                      n,
                      options.alpha == 0 ? 0 : k,
                      options.transpose_a ? 1 : k,
                      options.transpose_a ? m : 1,
                      options.transpose_b ? 1 : n,
                      options.transpose_b ? k : 1,
                      options.alpha,
                      options.beta,
                      static_cast<std::int64_t>(activation)};
  const Kernel kernel = fixed_kernel(stream, c.dtype(),
                                     !row                  ? "small"
                                     : options.transpose_b ? "row_by_rows"
                                                           : "row_by_columns");
  const LaunchConfig config = row ? LaunchConfig{blocks_for(n, 8), options.transpose_b ? 256 : 512}
                                  : LaunchConfig{blocks_for(m * n, 32), 256};
  options.beta == 0
      ? launch(stream, kernel, config, read(op.a), read(op.b), read(bias), write_only(op.c), shape)
      : launch(stream, kernel, config, read(op.a), read(op.b), read(bias), read_write(op.c), shape);
  return true;
}

bool multiply_with_cublas(const Stream& stream, const Gemm& op) {
  const DType dtype = op.c.dtype();
  const GemmOptions& options = op.options;
  if (op.k == 0) return false;  // Nothing to multiply, and cuBLAS would leave c as it is.
  static auto* const function = reinterpret_cast<CublasGemm*>(cuda::Cublas::symbol(kGemmName));
  const cuda::Cublas blas(stream);
  const int type = dtype == DType::kFloat32   ? kFloat
                   : dtype == DType::kFloat64 ? kDouble
                   : dtype == DType::kFloat16 ? kHalf
                                              : kBFloat;
  const int compute = type == kDouble                        ? kComputeDouble
                      : type == kFloat && options.allow_tf32 ? kComputeTf32
                                                             : kComputeFloat;
  const std::array narrow{static_cast<float>(options.alpha), static_cast<float>(options.beta)};
  const void* const alpha = type == kDouble ? static_cast<const void*>(&options.alpha) : &narrow[0];
  const void* const beta = type == kDouble ? static_cast<const void*>(&options.beta) : &narrow[1];

  const auto accesses = detail::acquire_operands(stream, op);
  const cuda::ContextGuard current(cuda::Context(stream.device()));
  // cuBLAS is column-major, so it is asked for the transposed product.
  cuda::Cublas::check(
      function(blas.native(), options.transpose_b, options.transpose_a, op.n, op.m, op.k, alpha,
               accesses[1].data(), type, options.transpose_b ? op.k : op.n, op.k * op.n,
               accesses[0].data(), type, options.transpose_a ? op.m : op.k, op.m * op.k, beta,
               accesses[2].data(), type, op.n, op.m * op.n, op.batch, compute, kDefaultAlgorithm),
      kGemmName);
  return true;
}

[[gnu::constructor(102)]] void add_implementations() {
  implement<Gemm>("cuda", multiply_with_cublas);
  implement<Gemm>("cuda", [](const Stream& stream, const Gemm& op) {
    return multiply_quickly(stream, op, {}, Activation::kNone);
  });
  implement<Linear>("cuda", [](const Stream& stream, const Linear& op) {
    return multiply_quickly(stream, op.product, op.bias, op.activation);
  });
}

}  // namespace
}  // namespace ferry::ops::gpu
