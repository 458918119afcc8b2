#include <filesystem>

#include "ferry/backends/cuda/detail/driver.h"
#include "ferry/backends/cuda/detail/image.h"
#include "ferry/backends/cuda/detail/nvrtc.h"
#include "tests/support/on_gpu.h"

namespace ferry::testing {
namespace {

using cuda::detail::ImageKind;

std::string image_of(ImageKind kind, const cuda::DeviceInfo& card) {
  if (kind == ImageKind::kFatbin) {
    const std::vector<signed char> bytes{
#include "backends/cuda/test_fatbin.inc"
    };
    return {bytes.begin(), bytes.end()};
  }
  try {
    std::vector<std::string> options;
    if (kind == ImageKind::kPtx) options.emplace_back("-arch=compute_75");
    return cuda::detail::compile_source(card, kKernels, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported) throw;
    return {};
  }
}

const auto kBuilt = ::testing::Values(ImageKind::kPtx, ImageKind::kCubin, ImageKind::kFatbin);

class CudaImage : public ::testing::TestWithParam<ImageKind> {};
INSTANTIATE_TEST_SUITE_P(Each, CudaImage, kBuilt);

TEST_P(CudaImage, IsReadWithoutTheDriver) {
  const std::string image = image_of(GetParam(), {.capability_major = 9});
  if (image.empty()) GTEST_SKIP() << "needs the CUDA toolkit";
  EXPECT_EQ(cuda::detail::kind_of(image), GetParam());
  EXPECT_EQ(cuda::detail::parameter_count(image, "add"), 2);
  EXPECT_EQ(cuda::detail::parameter_count(image, "ad"), std::nullopt);
  EXPECT_TRUE(cuda::detail::function_symbols(image).contains("_ZN2ns7mangledEPi"));
  cuda::detail::check_bounds(image);
  if (GetParam() == ImageKind::kPtx) return;
  for (std::size_t size = 4; size < image.size(); size += 61) {
    EXPECT_FERRY_ERROR(cuda::detail::check_bounds(image.substr(0, size)), kCompile, "truncated");
  }
}

TEST(CudaParameters, AreCountedInLongListsAndNotGuessedPastComments) {
  EXPECT_EQ(cuda::detail::parameter_count(
                ".version 7.0\n.entry f(.param .u64 a, // (in)\n.param .u64 b)", "f"),
            std::nullopt);
  if (image_of(ImageKind::kCubin, {.capability_major = 9}).empty()) GTEST_SKIP() << "needs NVRTC";
  const std::string cubin = cuda::detail::compile_source(
      {.capability_major = 9},
      "struct Big { int v[2048]; }; extern \"C\" __global__ void f(int* a, Big b) { *a = b.v[9]; }",
      {});
  EXPECT_EQ(cuda::detail::parameter_count(cubin, "f"), 2);
}

class CudaModule : public OnGpu, public ::testing::WithParamInterface<ImageKind> {};
INSTANTIATE_TEST_SUITE_P(Each, CudaModule, kBuilt);

TEST_P(CudaModule, LoadsAndChecksItsArguments) {
  const std::string image = image_of(GetParam(), cuda::Context(gpu).info());
  if (image.empty()) GTEST_SKIP() << "needs the CUDA toolkit";
  const Kernel add = gpu.compile(image).kernel("add");
  const auto x = tensor_of(ramp(3));
  launch(stream, add, {1, 3}, read_write(x), 5);
  EXPECT_EQ(contents(x), ramp(3, 5));
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 3}, read_write(x)), kInvalidArgument,
                     "'add': it takes 2");
  EXPECT_FERRY_ERROR(gpu.compile(image, {"-G"}), kInvalidArgument, "no compiler options");
}

TEST_P(CudaModule, FindsCppNamesWithADriverThatCannotListKernels) {
  const std::string image = image_of(GetParam(), cuda::Context(gpu).info());
  if (image.empty()) GTEST_SKIP() << "needs the CUDA toolkit";
  expect_in_new_process([&] {
    auto& as_before_12_4 = const_cast<cuda::detail::Driver&>(cuda::detail::driver());
    as_before_12_4.cuModuleEnumerateFunctions = nullptr;
    as_before_12_4.cuModuleGetFunctionCount = nullptr;
    as_before_12_4.cuFuncGetName = nullptr;
    as_before_12_4.cuFuncGetParamInfo = nullptr;
    const Module module = gpu.compile(image);
    const SharedTensor<int> x({});
    launch(stream, module.kernel("ns::mangled"), {1, 1}, write_only(x));
    launch(stream, module.kernel("add"), {1, 1}, read_write(x), 1);
    EXPECT_EQ(contents(x), Ints{43});
    EXPECT_FERRY_ERROR(module.kernel("missing"), kInvalidArgument, "it has ns::mangled, add");
  });
}

TEST_F(CudaModule, OptionsTellModulesApart) {
  const SharedTensor<int> x({});
  for (const int value : {3, 4, 3}) {
    const Module module = gpu.compile("__global__ void set(int* x) { *x = VALUE; }",
                                      {"-DVALUE=" + std::to_string(value)});
    launch(stream, module.kernel("set"), {1, 1}, write_only(x));
    EXPECT_EQ(contents(x), Ints{value});
  }
}

class CudaDriverError : public OnGpu {};

TEST_F(CudaDriverError, BadPtxGivesTheLog) {
  EXPECT_FERRY_ERROR(gpu.compile(".version 7.0\n.target sm_75\n.entry f() { nonsense; }"), kCompile,
                     "nonsense");
  EXPECT_FERRY_ERROR(gpu.compile(std::string("\1\0\2", 3)), kCompile, "neither a cubin");
}

}  // namespace
}  // namespace ferry::testing
