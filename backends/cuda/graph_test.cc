// Graphs that take the user's own CUDA calls.
#include <thread>

#include "backends/cuda/test_driver.h"
#include "ferry/interop/npp.h"
#include "ferry/ops/ops.h"

namespace ferry::testing {
namespace {

using cuda::detail::address_of;

class CudaGraphs : public OnGpu {
 protected:
  /// to = from, and then the first `count` elements of `to` become `value`.
  void copy_and_set(CUstream_st* raw, const SharedTensor<int>& from, const SharedTensor<int>& to,
                    std::size_t count, int value) const {
    const cuda::ContextGuard current{cuda::Context(gpu)};
    const auto [in, out] = acquire(stream, read(from), write_only(to));
    EXPECT_EQ(call_driver("cuMemcpyDtoDAsync_v2", address_of(out.data()), address_of(in.data()),
                          from.size_bytes(), raw),
              0);
    EXPECT_EQ(call_driver("cuMemsetD32Async", address_of(out.data()), value, count, raw), 0);
  }

  std::size_t free_bytes() const {
    const cuda::ContextGuard current{cuda::Context(gpu)};
    std::size_t free = 0, total = 0;
    EXPECT_EQ(call_driver("cuMemGetInfo_v2", &free, &total), 0);
    return free;
  }
};

TEST_F(CudaGraphs, TakeTheUsersCallsAndSurviveEviction) {
  CUstream_st* const raw = cuda::native(stream);
  for (const int count : {256, 20'000'000}) {
    const auto x = tensor_of(ramp(count)), y = tensor_of(Ints(count, 9));
    touch(x, stream);
    const Graph graph = Graph::capture(stream, [&] {
      launch(stream, kernel("add"), {1, 32}, read_write(x), 1);
      copy_and_set(raw, x, y, 2, -1);
      launch(stream, kernel("add"), {1, 4}, read_write(y), 100);
    });
    EXPECT_EQ(contents(y)[0], 9);
    std::vector<SharedTensor<int>> squatters;
    for (int round = 1; round <= 6; ++round) {
      graph.launch(round % 2 == 0 ? stream : gpu.new_stream());
      const Ints seen = contents(y);
      EXPECT_EQ(Ints(seen.begin(), seen.begin() + 5),
                (Ints{99, 99, 102 + round, 103 + round, 4 + round}));
      EXPECT_EQ(seen.back(), count - 1);
      if (round % 3 == 0) continue;
      gpu.release_cached_memory();
      const std::size_t before = free_bytes();
      for (const SharedTensor<int>& tensor : {x, y}) tensor.drop(gpu);
      gpu.release_cached_memory();
      if (count > 256) {
        EXPECT_GE(free_bytes(), before + 2 * x.size_bytes());
      }
      touch(squatters.emplace_back(tensor_of(ramp(count))), stream);
    }
  }
}

TEST_F(CudaGraphs, KeepTheAttributesOfTheUsersLaunch) {
  constexpr char kStoreClusterSize[] = R"(.version 7.8
.target sm_90
.address_size 64
.visible .entry store(.param .u64 to) {
  .reg .u64 address;
  .reg .u32 size;
  ld.param.u64 address, [to];
  mov.u32 size, %cluster_nctarank;
  st.u32 [address], size;
})";
  constexpr int kClusterDimensions = 4;
  const cuda::ContextGuard current{cuda::Context(gpu)};
  CUmod_st* module = nullptr;
  CUfunc_st* store = nullptr;
  if (call_driver("cuModuleLoadData", &module, &kStoreClusterSize[0]) != 0)
    GTEST_SKIP() << "the card has no clusters of blocks";
  ASSERT_EQ(call_driver("cuModuleGetFunction", &store, module, &"store"[0]), 0);
  const SharedTensor<int> size({1});
  const Graph graph = Graph::capture(stream, [&] {
    const auto out = size.write_only(stream);
    cuda::detail::LaunchAttribute pairs{kClusterDimensions, {2, 1, 1}};
    const cuda::detail::LaunchWithAttributes call{{4, 1, 1}, {1, 1, 1}, 0, cuda::native(stream),
                                                  &pairs,    1};
    void* address = out.data();
    void* arguments = static_cast<void*>(&address);
    EXPECT_EQ(call_driver("cuLaunchKernelEx", &call, store, &arguments, nullptr), 0);
  });
  graph.launch(stream);
  EXPECT_EQ(contents(size), Ints{2});
  EXPECT_EQ(call_driver("cuModuleUnload", module), 0);
}

TEST_F(CudaGraphs, TakeTheUsersCublasCall) {
  constexpr int kSize = 96, kTerms = 20'000;  // So that cuBLAS wants a workspace.
  const auto a = tensor_of(std::vector(kSize * kTerms, 1.0F));
  const SharedTensor<float> c({kSize * kSize});
  const cuda::Cublas blas(stream);
  using Gemm = int(cublasContext*, int, int, int, int, int, const float*, const float*, int,
                   const float*, int, const float*, float*, int);
  const auto gemm = reinterpret_cast<Gemm*>(cuda::Cublas::symbol("cublasSgemm_v2"));
  const Graph graph = Graph::capture(stream, [&] {
    const cuda::RelaxedContextGuard current{cuda::Context(gpu)};
    const auto [in, out] = acquire(stream, read(a), write_only(c));
    const float one = 1, zero = 0;
    EXPECT_EQ(gemm(blas.native(), 0, 1, kSize, kSize, kTerms, &one, in.data(), kSize, in.data(),
                   kSize, &zero, out.data(), kSize),
              0);
  });
  for (const float value : {1, 2, 3}) {
    assign(a, std::vector(a.size(), value));
    graph.launch(stream);
    EXPECT_EQ(contents(c).back(), kTerms * value * value);
    a.drop(gpu);
  }
}

TEST_F(CudaGraphs, TakeNpp) {
  try {
    const cuda::Npp present(stream);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const SharedTensor<float> image({8, 8}), target({16, 16}), crops({1, 3, 3});
  const Graph graph = Graph::capture(stream, [&] {
    const auto guard = image.read(stream);  // So CUDA is capturing while NPP's context is made.
    npp::resize(stream, image, target);
    npp::resize_crops(stream, std::array{npp::Crop{target, 1, 1, 4, 4}}, crops);
  });
  for (const float value : {1, 2}) {
    assign(image, std::vector(64, value));
    graph.launch(stream);
    EXPECT_EQ(contents(crops).back(), value);
    target.drop(gpu);
  }
}

TEST_F(CudaGraphs, NameACallThatCudaCannotCapture) {
  const auto x = tensor_of(ramp(32));
  const auto wait_under_an_access = [&] {
    const auto in = x.read(stream);
    EXPECT_NE(call_driver("cuStreamSynchronize", cuda::native(stream)), 0);
  };
  EXPECT_FERRY_ERROR(Graph::capture(stream, wait_under_an_access), kInvalidArgument,
                     "graph_test.cc:" + std::to_string(__LINE__ - 4));
  const auto wrong_count = [&] { launch(stream, kernel("add"), {1, 32}, read_write(x)); };
  EXPECT_FERRY_ERROR(Graph::capture(stream, wrong_count), kInvalidArgument, "takes 2 arguments");
  const auto timed = [&] { timed_launch(stream, kernel("add"), {1, 32}, read_write(x), 1); };
  EXPECT_FERRY_ERROR(Graph::capture(stream, timed), kInvalidArgument, "timed_launch at");
  const Stream null = cuda::null_stream(gpu);
  EXPECT_FERRY_ERROR(Graph::capture(null, [&] { x.read(null).release(); }), kUnsupported,
                     "null stream");

  Graph::capture(null, [&] {
    launch(null, kernel("add"), {1, 32}, read_write(x), 1);
  }).launch(null);
  launch(stream, kernel("add"), {1, 32}, read_write(x), 1);
  EXPECT_EQ(contents(x), ramp(32, 2));
}

TEST_F(CudaGraphs, LetOtherThreadsWaitForTheStreamDuringACapture) {
  const auto x = tensor_of(ramp(32)), y = tensor_of(ramp(32)), earlier = tensor_of(ramp(32));
  launch(stream, kernel("add"), {1, 32}, read_write(earlier), 1);
  std::jthread waiter;
  const Graph graph = Graph::capture(stream, [&] {
    const auto guard = x.read(stream);
    EXPECT_EQ(contents(earlier), ramp(32, 1));
    waiter = std::jthread([&] { EXPECT_NO_THROW(gpu.synchronize()); });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    copy_and_set(cuda::native(stream), x, y, 1, 7);
  });
  waiter.join();
  graph.launch(stream);
  EXPECT_EQ(contents(y)[0], 7);
}

TEST_F(CudaGraphs, TakeNoWorkOfAnotherThreadOnTheSameStream) {
  const auto x = tensor_of(ramp(32)), y = tensor_of(ramp(32)), counts = tensor_of(Ints(32, 0));
  const Kernel add = kernel("add");
  int launches = 0;
  {
    const std::jthread other([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++launches) {
        launch(stream, add, {1, 32}, read_write(counts), 1);
        if (launches % 8 == 0) counts.drop(gpu);
      }
    });
    for (int i = 0; i < 500; ++i)
      static_cast<void>(
          Graph::capture(stream, [&] { copy_and_set(cuda::native(stream), x, y, 1, 7); }));
  }
  EXPECT_EQ(contents(counts), Ints(32, launches));
}

TEST_F(CudaGraphs, TakeNoNppCallOfAnotherThreadOnTheSameStream) {
  try {
    const cuda::Npp present(stream);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const auto x = tensor_of(ramp(32)), y = tensor_of(ramp(32));
  const SharedTensor<float> image({8, 8}), target({16, 16});
  const std::jthread capturer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      static_cast<void>(
          Graph::capture(stream, [&] { copy_and_set(cuda::native(stream), x, y, 1, 7); }));
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  });
  for (int value = 1; value <= 1000; ++value) {
    assign(image, std::vector<float>(64, value));
    npp::resize(stream, image, target);
    ASSERT_EQ(contents(target).back(), value);
  }
}

// The first kernel ends only when the second has run.
TEST_F(CudaGraphs, RunIndependentWorkSideBySide) {
  const Module module = gpu.compile(R"(
    __device__ volatile int flag;
    __global__ void wait(int* seen) {
      for (const long long start = clock64(); !flag && clock64() - start < 2'000'000'000;) {}
      *seen = flag;
    }
    __global__ void raise(int* out) { flag = *out = 1; })");
  const SharedTensor<int> seen({1}), out({1});
  Graph::capture(stream, [&] {
    launch(stream, module.kernel("wait"), {1, 1}, write_only(seen));
    launch(stream, module.kernel("raise"), {1, 1}, write_only(out));
  }).launch(stream);
  EXPECT_EQ(contents(seen), Ints{1});
}

}  // namespace
}  // namespace ferry::testing
