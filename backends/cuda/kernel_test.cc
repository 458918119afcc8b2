#include "tests/support/on_gpu.h"

namespace ferry::testing {
namespace {

class CudaKernel : public OnGpu {};

TEST_F(CudaKernel, RunsOnSlices) {
  const auto x = tensor_of(ramp(6));
  launch(stream, kernel("add"), {2, 2}, read_write(x.slice(1, 5)), 10);
  EXPECT_EQ(contents(x), (Ints{0, 11, 12, 13, 14, 5}));
}

TEST_F(CudaKernel, IsOrderedAcrossStreamsAndWorkers) {
  const std::array streams{stream, gpu.new_stream(), gpu.default_stream()};
  const Stream worker = host().new_stream();
  const auto x = tensor_of(Ints(256));
  spin(stream);
  for (int i = 0; i < 3000; ++i) {
    launch(streams[i % 3], kernel("add"), {1, 256}, read_write(x), 1);
    if (i % 100 == 0) add_on(worker, x, 1000);
  }
  EXPECT_EQ(contents(x), Ints(256, 33000));
}

TEST_F(CudaKernel, TransfersDoNotBlockTheHost) {
  const auto x = tensor_of(Ints(1 << 20));
  const Kernel add = kernel("add");
  // Once first, because making a stream or loading a module can wait for the whole card.
  launch(stream, add, {4096, 256}, read_write(x), 1);
  assign(x, contents(x));
  Hold hold(stream);
  launch(stream, add, {4096, 256}, read_write(x), 1);
  x.prefetch(host());
  EXPECT_FALSE(stream.record().query());
  hold.release();
  EXPECT_TRUE(contents(x) == Ints(1 << 20, 2));
}

TEST_F(CudaKernel, IsFoundByItsCppName) {
  const SharedTensor<int> x({});
  launch(stream, kernel("ns::mangled"), {1, 1}, write_only(x));
  EXPECT_EQ(contents(x), Ints{42});
  EXPECT_FERRY_ERROR(kernel("missing"), kInvalidArgument, "no kernel named 'missing'");
}

TEST_F(CudaKernel, HasThreeDimensionsAndLargeSharedMemory) {
  const Module module = gpu.compile(R"(__global__ void count(int* total, int last) {
    extern __shared__ int shared[];
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) shared[last] = blockIdx.z + 1;
    __syncthreads();
    atomicAdd(total, shared[last]);
  })");
  const auto total = tensor_of(Ints{0});
  launch(stream, module.kernel("count"), {{2, 3, 4}, {5, 6, 7}, 60'000}, read_write(total), 14'999);
  EXPECT_EQ(contents(total), Ints{2 * 3 * (1 + 2 + 3 + 4) * 5 * 6 * 7});
}

TEST_F(CudaKernel, WaitsForTheEventsItIsGiven) {
  const cuda::Memory untracked(gpu, sizeof(int));
  const Stream other = gpu.new_stream();
  const SharedTensor<int> x({});
  const Kernel copy = kernel("copy");
  spin(other);
  launch(other, kernel("ns::mangled"), {1, 1}, untracked.data());
  launch(stream, copy, {1, 1, 0, {other.record()}}, untracked.data(), write_only(x));
  EXPECT_EQ(contents(x), Ints{42});
}

TEST_F(CudaKernel, IsTimedByTheCardsClock) {
  const Module module = gpu.compile(R"(__global__ void nap(unsigned long long* ended) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < 3000000);
    *ended = now;
  })");
  const SharedTensor<std::uint64_t> ended({});
  const auto before = std::chrono::steady_clock::now();
  delay(stream, std::chrono::milliseconds(30));
  const auto time = timed_launch(stream, module.kernel("nap"), {1, 1}, write_only(ended));
  EXPECT_GT(time, std::chrono::microseconds(2900));
  EXPECT_LT(time + std::chrono::milliseconds(30), std::chrono::steady_clock::now() - before);
}

TEST_F(CudaKernel, BadSourceGivesTheLog) {
  EXPECT_FERRY_ERROR(gpu.compile("__global__ void f() { nonsense; }"), kCompile,
                     "\"nonsense\" is undefined");
}

TEST_F(CudaKernel, ABadLaunchSaysWhatIsWrong) {
  const auto x = tensor_of(ramp(4));
  const Kernel add = kernel("add");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4}, read_write(x)), kInvalidArgument,
                     "'add': it takes 2 arguments");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4}, read_write(x), 1.0), kInvalidArgument,
                     "argument 2 must have 4");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 2048}, read_write(x), 1), kInvalidArgument,
                     "block 2048 x 1 x 1 is too large");
  EXPECT_FERRY_ERROR(launch(stream, add, {{1, 1 << 20}, 1}, read_write(x), 1), kInvalidArgument,
                     "grid");
  EXPECT_FERRY_ERROR(launch(stream, add, {1, 4, 1 << 20}, read_write(x), 1), kInvalidArgument,
                     "shared memory");
  EXPECT_EQ(contents(x), ramp(4));
}

TEST(CudaHandles, RefuseOtherBackends) {
  EXPECT_FERRY_ERROR(cuda::native(host()), kInvalidArgument, "native:0");
  EXPECT_FERRY_ERROR(cuda::Context(host()), kInvalidArgument, "native:0");
}

}  // namespace
}  // namespace ferry::testing
