// Matrix products on OpenCL: CLBlast's if it is installed and they are large, and otherwise ours.
#include <algorithm>

#include "ferry/framework/shared_library.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/clblast_abi.h"
#include "ferry/ops/gpu/products.h"
#include "ferry/ops/gpu/target.h"

namespace ferry::ops::gpu {
namespace {

template <class T>
struct Clblast {
  /// Null if it is not installed.
  static const Clblast* find() {
    static const Clblast* const found = []() -> const Clblast* {
      try {
        const SharedLibrary library("CLBlast", {"libclblast.so.1"}, ErrorCode::kUnsupported);
        static Clblast functions;
        constexpr bool kIsFloat = std::is_same_v<T, float>;
        library.bind(functions.gemm,
                     kIsFloat ? "CLBlastSgemmWithTempBuffer" : "CLBlastDgemmWithTempBuffer");
        library.bind(functions.workspace,
                     kIsFloat ? "CLBlastSGemmTempBufferSize" : "CLBlastDGemmTempBufferSize");
        return &functions;
      } catch (const Error&) {
        return nullptr;
      }
    }();
    return found;
  }

  ClblastGemm<T>* gemm;
  ClblastWorkspace* workspace;
};

template <class T>
bool multiply_with_clblast(const Stream& stream, const StridedGemm& op) {
  const Clblast<T>* const library = Clblast<T>::find();
  if (!library) return false;
  const GemmOptions& options = op.options;
  const int turn_a = options.transpose_a ? kTransposed : kAsItIs,
            turn_b = options.transpose_b ? kTransposed : kAsItIs;
  _cl_command_queue* queue = opencl::native(stream);
  // Ask with offsets of 1, for which CLBlast copies all three matrices: that is the most workspace
  // that it can need. The workspace is a tensor, so that it counts against the budget.
  std::size_t bytes = 0;
  const auto longest = static_cast<std::size_t>(std::max({op.m, op.n, op.k}));
  if (library->workspace(kRowMajor, turn_a, turn_b, op.m, op.n, op.k, 1, longest, 1, longest, 1,
                         longest, &queue, &bytes) != 0)
    return false;
  if (op.a.size_bytes() + op.b.size_bytes() + op.c.size_bytes() + bytes >
      detail::room_on(stream.device()) / 2)
    return false;
  const AnyTensor workspace(DType::kUInt8, {std::max<std::size_t>(bytes, 1)},
                            "CLBlast's workspace");

  // CLBlast multiplies c by beta even if beta is 0, so a NaN in c would survive.
  if (options.beta == 0) {
    for (const AnyView* input : {&op.a, &op.b}) detail::require_readable(stream.device(), *input);
    assign(stream, op.c, 0);
  }
  detail::Operands operands(
      stream, StridedGemm{op.a, op.b, op.c, {.beta = 1}, op.batch, op.m, op.n, op.k}, &workspace);
  operands->expect_work();
  operands->call([=, steps = operands.steps(), batch = op.batch, m = op.m, n = op.n, k = op.k](
                     const Stream& on, const ferry::detail::Locations& at) {
    _cl_command_queue* own_queue = opencl::native(on);
    const auto buffer = [&](int which) {
      return boost::any_cast<const opencl::Memory&>(*at[which].memory).native();
    };
    for (std::int64_t i = 0; i < batch; ++i) {
      const auto offset = [&](int which) {
        return at[which].offset / sizeof(T) + i * steps[which].matrix;
      };
      const int status = library->gemm(
          kRowMajor, turn_a, turn_b, m, n, k, static_cast<T>(options.alpha), buffer(0), offset(0),
          steps[0].row, buffer(1), offset(1), steps[1].row, static_cast<T>(options.beta), buffer(2),
          offset(2), steps[2].row, &own_queue, nullptr, buffer(3));
      if (status != 0)
        throw Error(ErrorCode::kDevice,
                    "CLBlast's gemm failed with status " + std::to_string(status));
    }
  });
  operands->finish();
  return true;
}

/// CLBlast takes seconds to compile and several launches to run, which only a large product repays.
/// Its kernels need blocks of 256 threads.
bool suits_clblast(const Device& device, const StridedGemm& op) {
  return std::min({op.m, op.n, op.k}) >= 256 && op.options.alpha != 0 &&
         Target::of(device).most_threads >= 256 && op.a.dtype() == op.c.dtype() &&
         op.b.dtype() == op.c.dtype() &&
         (op.c.dtype() == DType::kFloat32 ||
          (op.c.dtype() == DType::kFloat64 && has_doubles(device)));
}

bool multiply(const Stream& stream, const StridedGemm& op) {
  if (suits_clblast(stream.device(), op) &&
      (op.c.dtype() == DType::kFloat32 ? multiply_with_clblast<float>
                                       : multiply_with_clblast<double>)(stream, op))
    return true;
  return multiply_with_own_kernel(stream, op);
}

[[gnu::constructor(102)]] void implement_opencl_products() {
  implement<Gemm>("opencl", [](const Stream& stream, const Gemm& op) {
    return multiply(stream, {op.a, op.b, op.c, op.options, op.batch, op.m, op.n, op.k});
  });
  implement<StridedGemm>("opencl", multiply);
  implement<detail::MixedGemm>("opencl", multiply);
}

}  // namespace
}  // namespace ferry::ops::gpu
