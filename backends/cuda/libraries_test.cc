#include "ferry/backends/cuda/detail/library_abi.h"
#include "tests/support/on_gpu.h"

#if defined(FERRY_HAVE_CUDA_TOOLKIT) && __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif
#if defined(FERRY_HAVE_CUDA_TOOLKIT) && __has_include(<cutensor.h>)
#include <cutensor.h>
#endif

/// Calls a function of the library as its header declares it, and checks the status.
#define FERRY_CALL(Library, name, ...) \
  Library::check(reinterpret_cast<decltype(&(name))>(Library::symbol(#name))(__VA_ARGS__), #name)

namespace ferry::testing {
namespace {

using namespace cuda::detail;
using cuda::Cublas;
using cuda::Cutensor;

class CudaLibraries : public OnGpu {};

/// Empty if the library is there.
template <class Library>
std::string absence(const char* symbol) {
  try {
    Library::symbol(symbol);
    return {};
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kUnsupported);
    return error.what();
  }
}

TEST(CudaLibrarySymbols, WhatIsMissingIsNamed) {
  for (const auto& [reason, library] : {std::pair(absence<Cublas>("nonsense"), "cublas"),
                                        std::pair(absence<Cutensor>("nonsense"), "cutensor"),
                                        std::pair(absence<cuda::Cudnn>("nonsense"), "cudnn"),
                                        std::pair(absence<cuda::Npp>("nonsense"), "npp")}) {
    EXPECT_NE(reason.find(library), std::string::npos) << reason;
  }
}

#ifdef CUBLAS_VER_MAJOR
TEST_F(CudaLibraries, CublasHasAHandleForEachStream) {
  if (const std::string why = absence<Cublas>("cublasCreate_v2"); !why.empty()) GTEST_SKIP() << why;
  const Cublas blas(gpu.new_stream());
  EXPECT_EQ(Cublas(blas.stream()).native(), blas.native());
  EXPECT_NE(Cublas(stream).native(), blas.native());

  const auto x = tensor_of<float>({1, 2, 3});
  const float factor = 2;
  const cuda::ContextGuard current{cuda::Context(gpu)};
  for (const Cublas& each : {blas, Cublas(stream), blas}) {
    spin(each.stream());
    const auto values = x.read_write(each.stream());
    FERRY_CALL(Cublas, cublasSscal_v2, each.native(), 3, &factor, values.data(), 1);
  }
  EXPECT_EQ(contents(x), (std::vector<float>{8, 16, 24}));
  EXPECT_FERRY_ERROR(Cublas::check(CUBLAS_STATUS_ALLOC_FAILED, "f"), kOutOfMemory,
                     "f: CUBLAS_STATUS_ALLOC_FAILED");
}
#else
TEST_F(CudaLibraries, CublasHasAHandleForEachStream) { GTEST_SKIP() << "needs cuBLAS's header"; }
#endif

TEST_F(CudaLibraries, CudnnHasAHandleForEachStream) {
  if (const std::string why = absence<cuda::Cudnn>("cudnnCreate"); !why.empty())
    GTEST_SKIP() << why;
  const cuda::Cudnn cudnn(gpu.new_stream());
  EXPECT_EQ(cuda::Cudnn(cudnn.stream()).native(), cudnn.native());
  EXPECT_NE(cuda::Cudnn(stream).native(), cudnn.native());
  CUstream_st* bound = nullptr;
  reinterpret_cast<int (*)(cudnnContext*, CUstream_st**)>(cuda::Cudnn::symbol("cudnnGetStream"))(
      cudnn.native(), &bound);
  EXPECT_EQ(bound, cuda::native(cudnn.stream()));
  EXPECT_FERRY_ERROR(cuda::Cudnn::check(kCudnnNotSupported + 2, "f"), kUnsupported,
                     "f: CUDNN_STATUS_NOT_SUPPORTED_SHAPE");
}

TEST_F(CudaLibraries, NppsContextNamesTheStream) {
  if (const std::string why = absence<cuda::Npp>("nppiSet_8u_C1R_Ctx"); !why.empty())
    GTEST_SKIP() << why;
  const auto context = cuda::Npp(stream).native<NppContext>();
  EXPECT_EQ(context.stream, cuda::native(stream));
  EXPECT_EQ(context.multiprocessors, gpu.hardware().compute_units);
  EXPECT_EQ(context.stream_flags, 1);
  EXPECT_EQ(cuda::Npp(cuda::null_stream(gpu)).native<NppContext>().stream, nullptr);
}

#ifdef CUTENSOR_MAJOR
TEST(CudaLibrarySymbols, CutensorHasThoseOfAContraction) {
  if (const std::string why = absence<Cutensor>("cutensorCreate"); !why.empty())
    GTEST_SKIP() << why;
  for (const char* name : {"cutensorDestroy", "cutensorCreateTensorDescriptor",
                           "cutensorCreateContraction", "cutensorCreatePlanPreference",
                           "cutensorCreatePlan", "cutensorContract", "cutensorDestroyPlan",
                           "cutensorDestroyPlanPreference", "cutensorDestroyOperationDescriptor",
                           "cutensorDestroyTensorDescriptor", "CUTENSOR_COMPUTE_DESC_32F"}) {
    EXPECT_EQ(absence<Cutensor>(name), "");
  }
  EXPECT_FERRY_ERROR(Cutensor::check(CUTENSOR_STATUS_NOT_SUPPORTED, "f"), kUnsupported,
                     "f: CUTENSOR_STATUS_NOT_SUPPORTED");
}

TEST_F(CudaLibraries, CutensorContracts) {
  if (const std::string why = absence<Cutensor>("cutensorCreate"); !why.empty())
    GTEST_SKIP() << why;
  const Cutensor library(stream);
  cutensorHandle_t handle = library.native();
  EXPECT_EQ(Cutensor(gpu).native(), handle);
  const cuda::ContextGuard current{cuda::Context(gpu)};

  // c[i, j] = a[i, k] b[k, j], with row-major strides.
  const std::int64_t extents[] = {2, 2};
  const std::int64_t strides[] = {2, 1};
  const int modes[3][2] = {{'i', 'k'}, {'k', 'j'}, {'i', 'j'}};
  cutensorTensorDescriptor_t matrix = nullptr;
  cutensorOperationDescriptor_t product = nullptr;
  cutensorPlanPreference_t preference = nullptr;
  cutensorPlan_t plan = nullptr;
  FERRY_CALL(Cutensor, cutensorCreateTensorDescriptor, handle, &matrix, 2, extents, strides,
             CUDA_R_32F, 256);
  FERRY_CALL(
      Cutensor, cutensorCreateContraction, handle, &product, matrix, modes[0], CUTENSOR_OP_IDENTITY,
      matrix, modes[1], CUTENSOR_OP_IDENTITY, matrix, modes[2], CUTENSOR_OP_IDENTITY, matrix,
      modes[2],
      *static_cast<cutensorComputeDescriptor_t*>(Cutensor::symbol("CUTENSOR_COMPUTE_DESC_32F")));
  FERRY_CALL(Cutensor, cutensorCreatePlanPreference, handle, &preference, CUTENSOR_ALGO_DEFAULT,
             CUTENSOR_JIT_MODE_NONE);
  const SharedTensor<std::byte> workspace({1 << 20});
  FERRY_CALL(Cutensor, cutensorCreatePlan, handle, &plan, product, preference, workspace.size());

  const SharedTensor<float> c({4});
  {
    const float alpha = 1;
    const float beta = 0;
    const auto [a, b, out, scratch] =
        acquire(stream, read(tensor_of<float>({1, 2, 3, 4})), read(tensor_of<float>({5, 6, 7, 8})),
                write_only(c), write_only(workspace));
    FERRY_CALL(Cutensor, cutensorContract, handle, plan, &alpha, a.data(), b.data(), &beta,
               out.data(), out.data(), scratch.data(), scratch.size(), cuda::native(stream));
  }
  EXPECT_EQ(contents(c), (std::vector<float>{19, 22, 43, 50}));
  FERRY_CALL(Cutensor, cutensorDestroyPlan, plan);
  FERRY_CALL(Cutensor, cutensorDestroyPlanPreference, preference);
  FERRY_CALL(Cutensor, cutensorDestroyOperationDescriptor, product);
  FERRY_CALL(Cutensor, cutensorDestroyTensorDescriptor, matrix);
}
#else
TEST_F(CudaLibraries, CutensorContracts) { GTEST_SKIP() << "needs cuTENSOR's header"; }
#endif

}  // namespace
}  // namespace ferry::testing
