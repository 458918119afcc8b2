// A linear layer on CUDA as one call to cuBLASLt, which adds the bias as it stores the product.
#include <algorithm>
#include <bit>
#include <memory>
#include <mutex>

#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/framework/capturing.h"
#include "ferry/ops/detail/by_tiles.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/gpu/cublas_abi.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/products.h"

namespace ferry::ops::gpu {
namespace {

/// cuBLASLt's functions. cuBLAS depends on cuBLASLt, so they are looked up through cuBLAS's
/// library.
struct Library {
  static const Library& get() {
    static const Library kLibrary;
    return kLibrary;
  }

#define FERRY_BIND(name, ...)            \
  std::add_pointer_t<__VA_ARGS__> name = \
      reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(cuda::Cublas::symbol(#name));
  FERRY_CUBLASLT_FUNCTIONS(FERRY_BIND)
#undef FERRY_BIND
};

/// Shared, since a graph keeps them.
using Owned = std::shared_ptr<void>;

template <class Create, class... Arguments>
Owned make(Create create, int (*destroy)(void*), Arguments... arguments) {
  void* made = nullptr;
  cuda::Cublas::check(create(&made, arguments...), "making a description for cuBLASLt");
  return {made, destroy};
}

template <class Value>
void set(LtSet* setter, const Owned& owner, int attribute, const Value& value) {
  cuda::Cublas::check(
      setter(owner.get(), attribute, static_cast<const void*>(&value), sizeof value),
      "setting an attribute for cuBLASLt");
}

std::uint32_t alignment_of(const void* address) {
  return 1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | 256);
}

/// A small output with a long k is fast only if k is cut into parts, whose sums need room.
std::size_t workspace_bytes(const Device& device, const Gemm& op) {
  if (op.k < 512 || op.c.size() > 1 << 20) return 256;
  return std::min<std::uint64_t>(
      {(1 << 20) + 64 * sizeof(float) * op.c.size(), 32 << 20, detail::room_on(device) / 16 + 256});
}

}  // namespace

bool multiply_with_epilogue(const Stream& stream, const Linear& layer) {
  const Gemm& op = layer.product;
  const Activation activation = layer.activation;
  // cuBLASLt adds c before the activation, its GELU has only the digits for 16 bits, and its ReLU
  // turns NaN into 0.
  const bool has_epilogue =
      activation == Activation::kNone ||
      (op.options.beta == 0 && activation == Activation::kGelu && op.c.dtype().size == 2);
  if (!has_epilogue || op.k == 0 || op.c.dtype() == DType::kFloat64 ||
      std::max(op.m, op.n) > INT32_MAX || !detail::may_fit(stream.device(), op.a, op.b, op.c))
    return false;
  // Unless rows are whole runs of 16 bytes, it rounds the product to 16 bits before it adds the
  // bias.
  const bool is_narrow = op.c.dtype().size == 2;
  if (is_narrow && (op.k | op.n) % 8 != 0) return false;
  if (!detail::may_fuse_layers(stream.device())) return false;
  const cuda::Cublas blas(stream);
  ferry::detail::prepare_streams(stream, [](const Stream& on) { const cuda::Cublas made(on); });
  const Library& lt = Library::get();
  const AnyTensor workspace(DType::kUInt8, {workspace_bytes(stream.device(), op)},
                            "cuBLASLt's workspace");
  // The library may still refuse, which must leave c as it was.
  const std::array uses{reads(op.a), reads(op.b), reads(layer.bias), writes(workspace),
                        op.options.beta == 0 ? writes(op.c) : updates(op.c)};
  const Where where(stream);
  ferry::detail::OpenOperands open(where, uses);
  const void *const x = open[0].data, *const weights = open[1].data, *const bias = open[2].data;
  void* const out = open[4].data;
  if (is_narrow && std::min({alignment_of(x), alignment_of(weights), alignment_of(bias),
                             alignment_of(out)}) < 16)
    return false;

  // cuBLASLt is column-major, so it is asked for the transposed product.
  const bool turned = op.options.transpose_b;
  const Owned product =
      make(lt.cublasLtMatmulDescCreate, lt.cublasLtMatmulDescDestroy, kComputeFloat, kFloat);
  set(lt.cublasLtMatmulDescSetAttribute, product, kTransposeFirst, int{turned});
  set(lt.cublasLtMatmulDescSetAttribute, product, kBiasPointer, bias);
  set(lt.cublasLtMatmulDescSetAttribute, product, kEpilogue,
      activation == Activation::kNone ? kBias : kBiasAndGelu);
  const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
    return make(lt.cublasLtMatrixLayoutCreate, lt.cublasLtMatrixLayoutDestroy,
                cuda_type_of(op.c.dtype()), rows, columns, rows);
  };
  const Owned first = turned ? matrix(op.k, op.n) : matrix(op.n, op.k), second = matrix(op.k, op.m),
              result = matrix(op.n, op.m);

  const Owned wishes = make(lt.cublasLtMatmulPreferenceCreate, lt.cublasLtMatmulPreferenceDestroy);
  const auto wish = [&](int attribute, auto value) {
    set(lt.cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
  };
  wish(kMostWorkspace, std::uint64_t{workspace.size()});
  if (is_narrow) wish(kReductions, kReduceInComputeType);
  wish(kAlignmentOfFirst, alignment_of(weights));
  wish(kAlignmentOfSecond, alignment_of(x));
  for (const int attribute : {kAlignmentOfAddend, kAlignmentOfResult})
    wish(attribute, std::min(alignment_of(out), alignment_of(bias)));

  const cuda::RelaxedContextGuard current(cuda::Context(stream.device()));
  LtChoice choice{};
  int found = 0;
  if (lt.cublasLtMatmulAlgoGetHeuristic(blas.native(), product.get(), first.get(), second.get(),
                                        result.get(), result.get(), wishes.get(), 1, &choice,
                                        &found) != 0 ||
      found == 0)
    return false;
  // A graph gives the operands the same alignment wherever they are, so the choice still holds.
  open.call([=, &lt, beta = static_cast<float>(op.options.beta), bytes = workspace.size(),
             in_use = std::make_shared<std::mutex>()](const Stream& on,
                                                      const ferry::detail::Locations& at) {
    const float alpha = 1;
    const cuda::detail::Submission submission(on);
    const cuda::Cublas handle(on);
    const cuda::RelaxedContextGuard again(cuda::Context(on.device()));
    const std::lock_guard lock(*in_use);
    set(lt.cublasLtMatmulDescSetAttribute, product, kBiasPointer, at[2].data);
    cuda::Cublas::check(
        lt.cublasLtMatmul(handle.native(), product.get(), &alpha, at[1].data, first.get(),
                          at[0].data, second.get(), &beta, at[4].data, result.get(), at[4].data,
                          result.get(), &choice.algorithm, at[3].data, bytes, cuda::native(on)),
        "cublasLtMatmul");
  });
  open.finish();
  return true;
}

}  // namespace ferry::ops::gpu
