// Ferry's work while another thread of the program captures a graph in the global mode.
#include <thread>

#include "backends/cuda/test_driver.h"
#include "ferry/interop/npp.h"
#include "ferry/ops/ops.h"

namespace ferry::testing {
namespace {

/// The parameter is the flags of the stream that is captured.
class CudaCapture : public OnGpu, public ::testing::WithParamInterface<int> {
 protected:
  /// The capture's result, if `work` runs on another thread meanwhile.
  int capture_during(const std::function<void()>& work) const {
    const cuda::ContextGuard current{cuda::Context(gpu)};
    CUstream_st* raw = nullptr;
    EXPECT_EQ(call_driver("cuStreamCreate", &raw, GetParam()), 0);
    EXPECT_EQ(call_driver("cuStreamBeginCapture_v2", raw, 0), 0);
    std::jthread([&] { EXPECT_NO_THROW(work()); }).join();
    void* graph = nullptr;
    const int result = call_driver("cuStreamEndCapture", raw, &graph);
    if (graph) call_driver("cuGraphDestroy", graph);
    call_driver("cuStreamDestroy_v2", raw);
    return result;
  }

  static SharedTensor<float> filled(const Shape& shape, float value) {
    const SharedTensor<float> x(shape);
    assign(x, std::vector(x.size(), value));
    return x;
  }

  void move_data() const {
    for (const int count : {3, 100'000, 20'000'000}) {
      const auto x = tensor_of(ramp(count));
      const SharedTensor<int> y(x.shape());
      y.copy_from(stream, x);
      EXPECT_TRUE(contents(y) == ramp(count));
    }
    const SharedTensor<float> turned({300, 2000});
    turned.copy_from(stream, filled({2000, 400}, 2).block({{0, 2000}, {0, 300}}).permute({1, 0}));
    EXPECT_EQ(contents(turned).back(), 2);
    std::array<std::byte, 64> pageable{};
    const cuda::Memory memory(gpu, pageable.size());
    memory.write(stream, 0, pageable);
    cuda::copy_2d(stream, memory, std::span(pageable), {4, 4, {0, 8}, {0, 16}});
    memory.read(stream, 0, pageable);
    gpu.release_cached_memory();
  }

  void launch_kernels() const {
    // The driver finds more memory for a large stack when the kernel is first launched.
    const Module module = gpu.compile(R"(__global__ void deep(int* x) {
      volatile int stack[2000];
      for (int i = 0; i < 2000; ++i) stack[i] = i;
      *x = stack[*x] + 1;
    })");
    const auto x = tensor_of(Ints{7});
    launch(stream, module.kernel("deep"), {1, 1, 60'000}, read_write(x));
    timed_launch(stream, module.kernel("deep"), {1, 1}, read_write(x));
    EXPECT_EQ(contents(x), Ints{9});
  }

  void order_streams() const {
    const cuda::PooledStream pooled(gpu);
    delay(pooled);
    const Stream follower = cuda::new_stream(gpu, -1);
    follower.wait(pooled.record());
    when_done(follower.record()).get();
    gpu.synchronize();
  }

  void multiply() const {
    for (const int side : {4, 256, 2048}) {
      const SharedTensor<float> c({side, side});
      ops::gemm(gpu.new_stream(), filled({side, side}, 1), filled({side, side}, 2), c);
      EXPECT_EQ(contents(c).back(), 2 * side);
    }
  }

  void process_images() const {
    const auto image = filled({8, 8}, 1);
    const SharedTensor<float> target({16, 16});
    npp::resize(stream, image, target);
    npp::add_border(stream, image, target, 1, 1);
    npp::remap(stream, image, filled({16, 16}, 2), filled({16, 16}, 2), target);
    const std::array crops{npp::Crop{image, 1, 1, 4, 4}};
    npp::resize_crops(stream, crops, SharedTensor<float>({1, 3, 3}));
    EXPECT_EQ(contents(target).back(), 1);
  }
};
INSTANTIATE_TEST_SUITE_P(Streams, CudaCapture,
                         ::testing::Values(0, cuda::detail::kStreamNonBlocking));

// In a new process, because it is first uses that allocate.
TEST_P(CudaCapture, SurvivesFerrysWork) {
  expect_in_new_process([&] {
    EXPECT_EQ(capture_during([&] { move_data(); }), 0);
    EXPECT_EQ(capture_during([&] { launch_kernels(); }), 0);
    EXPECT_EQ(capture_during([&] { order_streams(); }), 0);
    EXPECT_EQ(capture_during([&] { multiply(); }), 0);
  });
}

TEST_P(CudaCapture, SurvivesNpp) {
  try {
    const cuda::Npp present(stream);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  expect_in_new_process([&] { EXPECT_EQ(capture_during([&] { process_images(); }), 0); });
}

TEST_P(CudaCapture, SurvivesTheUsersAllocationOnlyUnderTheRelaxedGuard) {
  const auto allocate = [] {
    cuda::detail::Address address = 0;
    if (call_driver("cuMemAlloc_v2", &address, std::size_t{4}) == 0)
      call_driver("cuMemFree_v2", address);
  };
  const cuda::Context context(gpu);
  EXPECT_EQ(capture_during([&] {
              const cuda::RelaxedContextGuard relaxed(context);
              allocate();
            }),
            0);
  EXPECT_NE(capture_during([&] {
              static_cast<void>(cuda::RelaxedContextGuard(context));
              const cuda::ContextGuard plain(context);
              allocate();
            }),
            0);
}

using CudaCaptureOfItsOwnStream = OnGpu;

TEST_F(CudaCaptureOfItsOwnStream, RefusesAnOperationThatIsReadyToLaunch) {
  const cuda::ContextGuard current{cuda::Context(gpu)};
  CUstream_st* raw = nullptr;
  ASSERT_EQ(call_driver("cuStreamCreate", &raw, 1), 0);
  const Stream own = cuda::wrap_stream(gpu, raw, cuda::Ownership::kOwned);
  const auto x = tensor_of<float>({1, 2});
  ops::assign(own, x, x + x);
  own.synchronize();
  ASSERT_EQ(call_driver("cuStreamBeginCapture_v2", raw, 0), 0);
  EXPECT_FERRY_ERROR(ops::assign(own, x, x + x), kUnsupported, "captur");
  void* graph = nullptr;
  EXPECT_EQ(call_driver("cuStreamEndCapture", raw, &graph), 0);
  call_driver("cuGraphDestroy", graph);
  EXPECT_EQ(contents(x), (std::vector<float>{2, 4}));
}

}  // namespace
}  // namespace ferry::testing
