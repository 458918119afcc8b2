#include "backends/cuda/test_driver.h"
#include "ferry/framework/extensions.h"

namespace ferry::testing {
namespace {

class CudaStreams : public OnGpu {};

TEST_F(CudaStreams, EveryKindIsOrderedWithTheOthers) {
  const cuda::LazyStream lazy;
  const std::vector<Stream> streams{
      cuda::wrap_stream(gpu, new_raw_stream(gpu), cuda::Ownership::kOwned), cuda::null_stream(gpu),
      cuda::new_stream(gpu, -1), cuda::PooledStream(gpu), lazy.get()};
  const auto x = tensor_of(ramp(32));
  const Kernel add = kernel("add");
  for (const Stream& on : streams) {
    spin(on);
    launch(on, add, {1, 32}, read_write(x), 1);
    delay(on);
    launch(on, add, {1, 32}, read_write(x), 1);
  }
  EXPECT_EQ(contents(x), ramp(32, 10));
  int priority = 0;
  EXPECT_EQ(call_driver("cuStreamGetPriority", cuda::native(streams[2]), &priority), 0);
  EXPECT_EQ(priority, -1);
}

TEST_F(CudaStreams, ABorrowedOneMayBeDestroyedWithWorkInFlight) {
  CUstream_st* const raw = new_raw_stream(gpu);
  const auto x = tensor_of(ramp(32));
  {
    const Stream borrowed = cuda::wrap_stream(gpu, raw);
    EXPECT_EQ(cuda::native(borrowed), raw);
    spin(borrowed);
    launch(borrowed, kernel("add"), {1, 32}, read_write(x), 1);
  }
  EXPECT_EQ(call_driver("cuStreamDestroy_v2", raw), 0);
  EXPECT_EQ(contents(x), ramp(32, 1));
}

TEST_F(CudaStreams, AnUnusableOneIsRefused) {
  const Device other = cuda::Context::wrap(new_context(), cuda::Ownership::kOwned).device();
  EXPECT_FERRY_ERROR(cuda::wrap_stream(other, cuda::native(stream)), kInvalidArgument, "context");
  EXPECT_FERRY_ERROR(cuda::wrap_stream(gpu, reinterpret_cast<CUstream_st*>(2)), kUnsupported,
                     "cudaStreamPerThread");
}

TEST_F(CudaStreams, ThePoolLendsOnlyIdleStreams) {
  const Device fresh = cuda::Context::wrap(new_context(), cuda::Ownership::kOwned).device();
  std::optional<cuda::PooledStream> lent(fresh);
  CUstream_st* const first = cuda::native(*lent);
  const cuda::PooledStream second(fresh);
  EXPECT_NE(cuda::native(second), first);
  {
    const cuda::PooledStream spare(fresh);
  }
  Hold hold(*lent);
  lent.reset();
  const cuda::PooledStream third(fresh);
  EXPECT_NE(cuda::native(third), first);
  hold.release();
  fresh.synchronize();
  EXPECT_EQ(cuda::native(cuda::PooledStream(fresh)), first);
}

TEST(CudaLazyStream, IsNotMadeUntilItIsUsed) {
  const cuda::LazyStream lazy(host());
  EXPECT_FALSE(lazy.made());
  EXPECT_FERRY_ERROR(lazy.get(), kInvalidArgument, "not a CUDA device");
  EXPECT_FALSE(lazy.made());
}

TEST_F(CudaStreams, ACaptureIsRefusedAndLeftIntact) {
  const cuda::ContextGuard current{cuda::Context(gpu)};
  const Stream mine = cuda::wrap_stream(gpu, new_raw_stream(gpu), cuda::Ownership::kOwned);
  const Kernel add = kernel("add");
  for (const Stream& captured : {mine, stream}) {
    const auto x = tensor_of(ramp(4));
    const Stream beside = gpu.new_stream();
    CUstream_st* const raw = cuda::native(captured);
    ASSERT_EQ(call_driver("cuStreamBeginCapture_v2", raw, 0), 0);
    EXPECT_FERRY_ERROR(x.read(captured), kUnsupported, "captured");
    EXPECT_FERRY_ERROR(launch(captured, add, {1, 4}, read_write(x), 1), kUnsupported, "captured");
    EXPECT_FERRY_ERROR(captured.record(), kUnsupported, "captured");
    EXPECT_FERRY_ERROR(captured.enqueue([] {}), kUnsupported, "captured");
    EXPECT_FERRY_ERROR(captured.synchronize(), kUnsupported, "captured");
    EXPECT_FERRY_ERROR(cuda::wrap_stream(gpu, raw), kUnsupported, "captured");
    launch(beside, add, {1, 4}, read_write(x), 1);
    EXPECT_EQ(contents(x), ramp(4, 1));

    void* graph = nullptr;
    std::size_t nodes = 1;
    ASSERT_EQ(call_driver("cuStreamEndCapture", raw, &graph), 0);
    EXPECT_EQ(call_driver("cuGraphGetNodes", graph, nullptr, &nodes), 0);
    EXPECT_EQ(nodes, 0);
    call_driver("cuGraphDestroy", graph);
    launch(captured, add, {1, 4}, read_write(x), 1);
    EXPECT_EQ(contents(x), ramp(4, 2));
  }
}

using CudaPins = OnGpu;

TEST_F(CudaPins, OfTheUsersMemoryEndAtOnceThoughAStreamWaitsForTheHost) {
  constexpr std::size_t kBytes = 1 << 20;
  const std::unique_ptr<void, decltype(&std::free)> memory(std::aligned_alloc(4096, kBytes),
                                                           std::free);
  const std::shared_ptr<void> unowned(std::shared_ptr<void>(), memory.get());
  IPinning& pinning = *find_extension<IPinning>(backend_of(gpu));
  std::shared_ptr<void> pin = pinning.pin(unowned, kBytes);
  ASSERT_TRUE(pin);
  ASSERT_FALSE(pinning.pin(unowned, kBytes)) << "the driver refuses to pin pages twice";
  delay(stream, std::chrono::milliseconds(100));
  pin.reset();
  EXPECT_TRUE(pinning.pin(unowned, kBytes));
}

}  // namespace
}  // namespace ferry::testing
