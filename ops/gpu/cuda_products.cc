// Matrix products on CUDA.
#include <algorithm>
#include <optional>

#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/framework/capturing.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/cublas_abi.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/products.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/indexing.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {
namespace {

// Up to here, a call to cuBLAS takes longer than the work.
constexpr double kSmallProduct = 1 << 20;

struct Product {
  std::int64_t m, n, k;
  std::int64_t a_down, a_across, b_down, b_across, c_down;
  double alpha, beta;
  std::int64_t activation;
};

/// A launch of one of our own kernels.
struct Choice {
  Kernel kernel;
  LaunchConfig config;
};

/// Empty unless one of them suits the shape.
template <class Operation>
std::optional<Choice> choose_kernel(const Stream& stream, const Operation& op) {
  const auto& [a, b, c, options, batch, m, n, k] = op;
  const bool small =
      static_cast<double>(m) * n * std::max<std::int64_t>(k, 1) <= kSmallProduct && k <= 1024;
  // With few terms, most threads of the kernels for one row would be idle.
  const bool row = m == 1 && n >= 256 && k >= 384;
  if (batch != 1 || c.dtype().size < 4 || !(small || row)) return std::nullopt;
  return Choice{fixed_kernel(stream, c.dtype(),
                             !row                  ? "small"
                             : options.transpose_b ? "row_by_rows"
                                                   : "row_by_columns"),
                row ? LaunchConfig{blocks_for(n, 8), options.transpose_b ? 256 : 512}
                    : LaunchConfig{blocks_for(m * n, 32), 256}};
}

template <class Operation>
Product describe(const Operation& op, const std::array<detail::Steps, 3>& steps,
                 Activation activation) {
  const GemmOptions& options = op.options;
  const auto& [a, b, c] = steps;
  return {op.m,
          op.n,
          options.alpha == 0 ? 0 : op.k,
          options.transpose_a ? 1 : a.row,
          options.transpose_a ? a.row : 1,
          options.transpose_b ? 1 : b.row,
          options.transpose_b ? b.row : 1,
          c.row,
          options.alpha,
          options.beta,
          static_cast<std::int64_t>(activation)};
}

/// `Described` is the operation, or the layer that it is the product of.
template <class Operation, class Described>
bool multiply_quickly(const Stream& stream, const Operation& op, const Described& all,
                      Activation activation) {
  const std::optional<Choice> choice = choose_kernel(stream, op);
  if (!choice) return false;
  // The kernels take the strides inside `Product`, and those are known only once acquired.
  detail::Operands operands(stream, all);
  const Product shape = describe(op, operands.steps(), activation);
  const ferry::detail::Lease no_bias;
  const std::array arguments{
      argument_for(operands[0]), argument_for(operands[1]),
      argument_for(std::is_same_v<Described, Linear> ? operands[3] : no_bias),
      argument_for(operands[2]), KernelArgument{&shape, sizeof shape}};
  operands->launch(choice->kernel, choice->config, arguments);
  operands->finish();
  return true;
}

template <class Operation>
bool multiply_plainly(const Stream& stream, const Operation& op) {
  return multiply_quickly(stream, op, op, Activation::kNone);
}

template <class Operation>
bool multiply_with_cublas(const Stream& stream, const Operation& op) {
  // With nothing to multiply, cuBLAS would leave c as it is. It needs a and b of one type.
  if (op.k == 0 || op.a.dtype() != op.b.dtype()) return false;
  static auto* const function = reinterpret_cast<CublasGemm*>(cuda::Cublas::symbol(kGemmName));
  // Making the handle can wait for the card, or show that the library has no code for it.
  ferry::detail::prepare_streams(stream, [](const Stream& on) { const cuda::Cublas made(on); });
  const int type = cuda_type_of(op.c.dtype()), inputs = cuda_type_of(op.a.dtype());
  const int compute = type == kDouble                             ? kComputeDouble
                      : inputs == kFloat && op.options.allow_tf32 ? kComputeTf32
                                                                  : kComputeFloat;
  detail::Operands operands(stream, op);
  operands->call([=, options = op.options, steps = operands.steps(), batch = op.batch, m = op.m,
                  n = op.n, k = op.k](const Stream& on, const ferry::detail::Locations& at) {
    const std::array narrow{static_cast<float>(options.alpha), static_cast<float>(options.beta)};
    const void* const alpha =
        type == kDouble ? static_cast<const void*>(&options.alpha) : &narrow[0];
    const void* const beta = type == kDouble ? static_cast<const void*>(&options.beta) : &narrow[1];
    const auto& [a, b, c] = steps;
    const cuda::detail::Submission submission(on);
    const cuda::Cublas blas(on);
    const cuda::RelaxedContextGuard current(cuda::Context(on.device()));
    // cuBLAS is column-major, so it is asked for the transposed product.
    cuda::Cublas::check(
        function(blas.native(), options.transpose_b, options.transpose_a, n, m, k, alpha,
                 at[1].data, inputs, b.row, b.matrix, at[0].data, inputs, a.row, a.matrix, beta,
                 at[2].data, type, c.row, c.matrix, batch, compute, kDefaultAlgorithm),
        kGemmName);
  });
  operands->finish();
  return true;
}

/// cuBLAS multiplies 16-bit floats five times as fast if each row is whole runs of 16 bytes, which
/// repays the copies of a large product.
template <class Operation>
bool multiply_padded(const Stream& stream, const Operation& op) {
  const auto& [a, b, c, options, batch, m, n, k] = op;
  const auto whole = [](std::int64_t extent) { return blocks_for(extent, 8) * 8; };
  const std::int64_t rows = options.transpose_a ? whole(m) : m, columns = whole(n),
                     terms = whole(k);
  const double work = static_cast<double>(m) * n * k;
  const std::size_t bytes = a.size_bytes() + b.size_bytes() + c.size_bytes();
  if (a.dtype().size != 2 || a.dtype() != b.dtype() || c.shape().rank() != 2 ||
      (rows == m && columns == n && terms == k) || work < 1e9 + 40.0 * static_cast<double>(bytes) ||
      bytes > detail::room_on(stream.device()) / 3)
    return false;
  const auto padded = [&](const AnyView& x, std::int64_t down, std::int64_t across, bool is_turned,
                          bool is_read) -> AnyView {
    const Shape shape = is_turned ? Shape{across, down} : Shape{down, across};
    if (shape == x.shape()) return x;
    const AnyTensor copy(x.dtype(), shape, "gemm's padded operand");
    if (is_read) pad(stream, x, {0, 0}, copy);
    return copy;
  };
  AnyView result;
  if (!detail::runs_with_room([&] {
        const AnyView left = padded(a, rows, terms, options.transpose_a, true),
                      right = padded(b, terms, columns, options.transpose_b, true);
        result = padded(c, rows, columns, false, options.beta != 0);
        return multiply_with_cublas(
            stream, StridedGemm{left, right, result, options, 1, rows, columns, terms});
      }))
    return false;
  if (!result.aliases(c)) assign(stream, c, result.block({{0, m}, {0, n}}));
  return true;
}

[[gnu::constructor(102)]] void implement_cuda_products() {
  implement<Gemm>("cuda", or_decline([](const Stream& stream, const Gemm& op) {
                    return multiply_with_own_kernel(
                        stream, {op.a, op.b, op.c, op.options, op.batch, op.m, op.n, op.k});
                  }));
  implement<Gemm>("cuda", or_decline(multiply_with_cublas<Gemm>));
  implement<Gemm>("cuda", or_decline(multiply_padded<Gemm>));
  implement<Gemm>("cuda", or_decline(multiply_plainly<Gemm>));
  implement<StridedGemm>("cuda", or_decline(multiply_with_cublas<StridedGemm>));
  implement<StridedGemm>("cuda", or_decline(multiply_padded<StridedGemm>));
  implement<StridedGemm>("cuda", or_decline(multiply_plainly<StridedGemm>));
  implement<detail::MixedGemm>("cuda", or_decline(multiply_with_own_kernel));
  implement<detail::MixedGemm>("cuda", or_decline(multiply_with_cublas<StridedGemm>));
  implement<detail::MixedGemm>("cuda", or_decline(multiply_padded<StridedGemm>));
  implement<Linear>("cuda", or_decline(multiply_with_epilogue));
  implement<Linear>("cuda", or_decline([](const Stream& stream, const Linear& op) {
                      return multiply_quickly(stream, op.product, op, op.activation);
                    }));
  // This must be registered last: `may_fuse_layers` takes any `Gemm` that is newer than it for a
  // program's own.
  implement<detail::HalfLinear>("cuda", or_decline(multiply_with_epilogue));
}

}  // namespace
}  // namespace ferry::ops::gpu
