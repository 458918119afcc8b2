#include "ferry/ops/gpu/clblast_abi.h"
#include "ferry/ops/gpu/cublas_abi.h"
#include "ops/test_support.h"
#include "tests/support/abi.h"

#if defined(FERRY_HAVE_CUDA_TOOLKIT) && __has_include(<cublas_v2.h>)
#include <cublasLt.h>
#include <cublas_v2.h>
#endif

#if __has_include(<clblast_c.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#endif

namespace ferry::testing {

#ifdef CUBLAS_VER_MAJOR
#define FERRY_PLAIN(Theirs, Ours) \
  template <>                     \
  struct Plain<Theirs> : std::type_identity<Ours> {};
FERRY_PLAIN(cublasLtContext, cublasContext)
FERRY_PLAIN(cublasLtMatmulDescOpaque_t, void)
FERRY_PLAIN(cublasLtMatrixLayoutOpaque_t, void)
FERRY_PLAIN(cublasLtMatmulPreferenceOpaque_t, void)
FERRY_PLAIN(cublasLtMatmulAlgo_t, ops::gpu::LtAlgorithm)
FERRY_PLAIN(cublasLtMatmulHeuristicResult_t, ops::gpu::LtChoice)
#endif

namespace {

TEST(CublasGemmAbi, MatchesTheHeader) {
#ifdef CUBLAS_VER_MAJOR
  using namespace ops::gpu;
  EXPECT_TRUE((kSameAbi<decltype(cublasGemmStridedBatchedEx_64), ops::gpu::CublasGemm>));
  EXPECT_EQ((Ints{kFloat, kDouble, kHalf, kBFloat, kComputeFloat, kComputeDouble, kComputeTf32,
                  kDefaultAlgorithm}),
            (Ints{CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF, CUBLAS_COMPUTE_32F,
                  CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT}));
  // The flags for transposing are passed as they are.
  EXPECT_EQ((Ints{false, true}), (Ints{CUBLAS_OP_N, CUBLAS_OP_T}));
#else
  GTEST_SKIP() << "needs cuBLAS's header";
#endif
}

TEST(CublasLtAbi, MatchesTheHeader) {
#ifdef CUBLAS_VER_MAJOR
  using namespace ops::gpu;
#define FERRY_COMPARE(name, ...) EXPECT_TRUE((kSameAbi<decltype(name), __VA_ARGS__>)) << #name;
  FERRY_CUBLASLT_FUNCTIONS(FERRY_COMPARE)
  EXPECT_EQ(sizeof(LtChoice), sizeof(cublasLtMatmulHeuristicResult_t));
  FERRY_EXPECT_SAME_FIELD(LtChoice, algorithm, cublasLtMatmulHeuristicResult_t, algo);
  EXPECT_EQ((Ints{kTransposeFirst, kEpilogue, kBiasPointer, kBias, kBiasAndGelu}),
            (Ints{CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_EPILOGUE_BIAS,
                  CUBLASLT_EPILOGUE_GELU_BIAS}));
  EXPECT_EQ(
      (Ints{kMostWorkspace, kReductions, kAlignmentOfFirst, kAlignmentOfSecond, kAlignmentOfAddend,
            kAlignmentOfResult, kReduceInComputeType}),
      (Ints{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
#else
  GTEST_SKIP() << "needs cuBLASLt's header";
#endif
}

TEST(ClblastAbi, MatchesTheHeader) {
#ifdef CLBLAST_VERSION_MAJOR
  using namespace ops::gpu;
  EXPECT_TRUE((kSameAbi<decltype(CLBlastSgemmWithTempBuffer), ClblastGemm<float>>));
  EXPECT_TRUE((kSameAbi<decltype(CLBlastDgemmWithTempBuffer), ClblastGemm<double>>));
  EXPECT_TRUE((kSameAbi<decltype(CLBlastSGemmTempBufferSize), ClblastWorkspace>));
  EXPECT_EQ((Ints{kRowMajor, kAsItIs, kTransposed}),
            (Ints{CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeYes}));
#else
  GTEST_SKIP() << "needs CLBlast's header";
#endif
}

class Blas : public OnEveryDevice {
 protected:
  void check_gemm(int batch, int m, int n, int k, const ops::GemmOptions& options) {
    const auto shape = [&](int rows, int columns, bool transposed) {
      if (transposed) std::swap(rows, columns);
      return batch == 1 ? Shape{rows, columns} : Shape{batch, rows, columns};
    };
    const AnyTensor a = random(shape(m, k, options.transpose_a)),
                    b = random(shape(k, n, options.transpose_b));
    // With beta 0, what c holds must not matter.
    const AnyTensor c = options.beta == 0 ? make(shape(m, n, false), Values(batch * m * n, NAN))
                                          : random(shape(m, n, false));
    const Values left = values_of(a), right = values_of(b);
    Values expected = values_of(c);
    for (int at = 0; at < batch * m * n; ++at) {
      const int i = at / n % m, j = at % n;
      const double* x = left.data() + at / (m * n) * m * k;
      const double* y = right.data() + at / (m * n) * k * n;
      double sum = 0;
      for (int p = 0; p < k; ++p)
        sum += x[options.transpose_a ? p * m + i : i * k + p] *
               y[options.transpose_b ? j * k + p : p * n + j];
      expected[at] = options.alpha * sum + (options.beta == 0 ? 0 : options.beta * expected[at]);
    }
    ops::gemm(s, a, b, c, options);
    EXPECT_TRUE(near(c, expected, 4 * std::sqrt(k + 1)))
        << "k = " << k << ", transposes " << options.transpose_a << options.transpose_b;
  }
};
FERRY_ON_EVERY_DEVICE(Blas);

TEST_P(Blas, Level1) {
  for (const int size : {0, 1, 1003}) {
    const AnyTensor x = random({size}), y = random({size}), z = random({size}), out = random({});
    const Values a = values_of(x), b = values_of(y);
    ops::dot(s, x, y, out);
    EXPECT_TRUE(near(out, {std::inner_product(a.begin(), a.end(), b.begin(), 0.0)}, 30));
    ops::nrm2(s, x, out);
    EXPECT_TRUE(near(out, {std::sqrt(std::inner_product(a.begin(), a.end(), a.begin(), 0.0))}));
    ops::asum(s, x, out);
    EXPECT_TRUE(near(out, {std::accumulate(a.begin(), a.end(), 0.0, [](double sum, double v) {
                       return sum + std::abs(v);
                     })}));
    ops::swap(s, x, y);
    ops::axpy(s, 3, x, y);
    ops::scal(s, -2, y);
    ops::copy(s, y, z);
    EXPECT_TRUE(near(x, b));
    EXPECT_TRUE(near(z, each([](double u, double v) { return -2 * (u + 3 * v); }, a, b)));
  }
}

TEST_P(Blas, Nrm2NeitherOverflowsNorHidesSpecialValues) {
  const double big = dtype == DType::kFloat32 ? 1e30 : 1e300;
  const AnyTensor out = random({});
  for (const Values& row :
       {Values{3 * big, 4 * big, 5 * big}, {0, 0, 0}, {1, -INFINITY, INFINITY}, {NAN, 1, NAN}}) {
    ops::nrm2(s, make({2}, row), out);
    EXPECT_TRUE(near(out, {row[2]}));
  }
}

TEST_P(Blas, GemmOfEveryShapeAndTransposition) {
  for (const auto& [batch, m, n, k] : std::vector<std::array<int, 4>>{{1, 1, 1, 1},
                                                                      {1, 0, 3, 2},
                                                                      {1, 3, 2, 0},
                                                                      {1, 7, 5, 13},
                                                                      {1, 1, 301, 403},
                                                                      {1, 1, 512, 260},
                                                                      {1, 101, 103, 105},
                                                                      {3, 9, 4, 6}}) {
    for (int form = 0; form < 4; ++form)
      check_gemm(batch, m, n, k, {form % 2 != 0, form / 2 != 0, 0.5, form % 3 == 0 ? 0 : -1.5});
  }
}

TEST_P(Blas, GemmOfSixteenBitTypes) {
  dtype = dtype == DType::kFloat32 ? DType::kFloat16 : DType::kBFloat16;
  check_gemm(1, 9, 7, 33, {});
  check_gemm(2, 16, 8, 24, {true, false, 2, 1});
}

TEST_P(Blas, GemvAndGemmInPlace) {
  const AnyTensor a = make({2, 2}, {1, 2, 3, 4}), x = make({2}, {1, -1});
  ops::gemv(s, a, x, x);
  EXPECT_TRUE(near(x, {-1, -1}));
  ops::gemv(s, a, x, x, {.transpose_a = true, .beta = 10});
  EXPECT_TRUE(near(x, {-14, -16}));
  ops::gemm(s, a, a, a);
  ops::gemm(s, make({1, 2}, {INFINITY, 0}), make({2, 2}, {1, 0, 1, 1}), a.slice(0, 1));
  EXPECT_TRUE(near(a, {INFINITY, NAN, 15, 22}));
}

TEST_P(Blas, GemmWithAlphaZeroIgnoresItsInputs) {
  for (const std::size_t n : {2, 128}) {
    const AnyTensor a = make({n, n}, Values(n * n, NAN)), c = make({n, n}, Values(n * n, 1));
    ops::gemm(s, a, a, c, {.alpha = 0, .beta = 3});
    EXPECT_TRUE(near(c, Values(n * n, 3)));
  }
}

TEST_P(Blas, AxpyWithAlphaZeroIgnoresItsInput) {
  const AnyTensor y = make({3}, {1, 2, 3});
  ops::axpy(s, 0, make({3}, {NAN, INFINITY, 5}), y);
  EXPECT_TRUE(near(y, {1, 2, 3}));
}

TEST(InPlace, WorkThatCannotBeEnqueuedLosesNothing) {
  const Device device = sim::new_device();
  const auto x = tensor_of<float>({1, 1});
  const auto gain = tensor_of<float>({2, 2});
  ops::scal(device, 2, x);
  touch(gain, device);
  for (const auto& work : std::vector<std::function<void()>>{
           [&] { ops::scal(device, 2, x); }, [&] { ops::softmax(device, x, x); },
           [&] { ops::layer_norm(device, x, gain, gain, x); }}) {
    sim::fail_nth(device, 1, sim::Call::kEnqueue);
    EXPECT_FERRY_ERROR(work(), kDevice, "simulated");
  }
  EXPECT_EQ(contents(x), (std::vector<float>{2, 2}));
}

TEST_P(Blas, WrongShapesAreNamedAndChangeNothing) {
  const AnyTensor c = make({1, 2}, {1, 2});
  EXPECT_FERRY_ERROR(ops::gemm(s, random({1, 3}), random({4, 2}), c), kInvalidShape, "gemm needs");
  EXPECT_FERRY_ERROR(ops::gemv(s, random({2, 2}), random({2}), c), kInvalidShape,
                     "got [2, 2], [2], [1, 2]");
  EXPECT_FERRY_ERROR(ops::axpy(s, 1, random({2}), c), kInvalidShape, "axpy needs equal shapes");
  EXPECT_FERRY_ERROR(ops::copy(s, SharedTensor<int>({1, 2}), c), kInvalidArgument, "int32");
  EXPECT_TRUE(near(c, {1, 2}));
}

TEST(TwoWrapsOfOneBuffer, CanBeInputAndOutput) {
  for (const std::string& name : first_device_of_each_backend()) {
    std::vector<float> memory{1, 2, 3, 4};
    const auto a = borrow(host(), memory.data(), {2, 2});
    const auto b = borrow(host(), memory.data(), {2, 2});
    ops::gemm(open(name), a, a, b);
    ops::axpy(open(name), 1, borrow(std::span(memory).first(3)), b.reshaped({4}).slice(1, 4));
    b.write_back();
    EXPECT_EQ(memory, (std::vector<float>{7, 17, 25, 37})) << name;
  }
}

}  // namespace
}  // namespace ferry::testing
