// What would ruin the test program runs in a child process.
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "backends/cuda/test_driver.h"

namespace ferry::testing {
namespace {

class CudaChild : public OnGpu {
 protected:
  void fault() {
    const auto safe = tensor_of(ramp(4));
    const auto lost = tensor_of(ramp(4));
    const Kernel add = kernel("add");
    const Stream follower = gpu.new_stream();
    const Stream worker = host().new_stream();
    touch(safe, stream);
    launch(stream, add, {1, 4}, read_write(lost), 1);
    contents(lost);

    delay(stream, std::chrono::milliseconds(200));
    launch(stream, add, {1, 1}, reinterpret_cast<int*>(16), 1);
    launch(stream, add, {1, 4}, read_write(lost), 1);
    const Event event = stream.record();
    std::future<void> future = when_done(event);
    follower.wait(event);
    worker.wait(event);
    bool ran = false;
    follower.enqueue([&] { ran = true; });

    const std::string name = "CUDA_ERROR_ILLEGAL_ADDRESS";
    EXPECT_FERRY_ERROR(future.get(), kDevice, name);
    EXPECT_FERRY_ERROR(worker.synchronize(), kDevice, name);
    EXPECT_FERRY_ERROR(follower.synchronize(), kDevice, name);
    EXPECT_FERRY_ERROR(event.query(), kDevice, name);
    EXPECT_FERRY_ERROR(contents(lost), kDevice, name);
    EXPECT_FERRY_ERROR(safe.read(stream), kDevice, name);
    EXPECT_FERRY_ERROR(safe.read(gpu), kDevice, name);
    EXPECT_FERRY_ERROR(gpu.new_stream(), kDevice, name);
    EXPECT_FERRY_ERROR(gpu.synchronize(), kDevice, name);
    EXPECT_FERRY_ERROR(gpu.compile(kKernels), kDevice, name);
    EXPECT_FERRY_ERROR(cuda::Memory(gpu, 4), kDevice, name);
    EXPECT_FALSE(ran);
    EXPECT_EQ(contents(safe), ramp(4));
    add_on(host(), safe, 1);
    assign(lost, ramp(4));
    EXPECT_EQ(contents(lost), ramp(4));
  }

  /// Resets the card as `cudaDeviceReset` does. The program may then start to use it again.
  void reset(bool goes_on) {
    constexpr int kCount = 1 << 20;  // Enough to be pinned.
    std::optional safe = tensor_of(ramp(kCount));
    std::optional lost = tensor_of(ramp(4));
    std::optional<cuda::Memory> memory(std::in_place, gpu, 1 << 21);
    std::optional<Stream> exposed = cuda::PooledStream(gpu);
    cuda::native(*exposed);
    const Kernel add = kernel("add");
    delay(stream);
    launch(stream, add, {1, 4}, read_write(*lost), 1);
    launch(stream, add, {1, 4}, read_write(*safe), 0);
    contents(*safe);
    touch(*lost, *exposed);
    gpu.synchronize();

    ASSERT_EQ(call_driver("cuDevicePrimaryCtxReset_v2", 0), 0);
    std::array<cuda::detail::Address, 8> own{};  // These may get the addresses that Ferry had.
    if (goes_on) {
      CUctx_st* context = nullptr;
      ASSERT_EQ(call_driver("cuDevicePrimaryCtxRetain", &context, 0), 0);
      ASSERT_EQ(call_driver("cuCtxSetCurrent", context), 0);
      for (auto& address : own) ASSERT_EQ(call_driver("cuMemAlloc_v2", &address, 1UL << 21), 0);
      EXPECT_FERRY_ERROR(lost->read(*exposed), kDevice, "cudaDeviceReset");
    }
    const std::string why = "cudaDeviceReset";
    EXPECT_FERRY_ERROR(launch(stream, add, {1, 1}, nullptr, 1), kDevice, why);
    EXPECT_FERRY_ERROR(contents(*lost), kDevice, why);
    EXPECT_FERRY_ERROR(stream.enqueue([] {}), kDevice, why);
    EXPECT_FERRY_ERROR(gpu.new_stream(), kDevice, why);
    EXPECT_FERRY_ERROR(cuda::Cublas(stream), kDevice, why);
    add_on(host(), *safe, 1);
    EXPECT_TRUE(contents(*safe) == ramp(kCount, 1));

    safe.reset();
    lost.reset();
    memory.reset();
    exposed.reset();
    if (!goes_on) return;
    for (const auto address : own) EXPECT_EQ(call_driver("cuMemFree_v2", address), 0);
    // A context of the program's own is a new device, and works.
    const Device fresh = cuda::Context::wrap(new_context(), cuda::Ownership::kOwned).device();
    const auto x = tensor_of(ramp(kCount));
    delay(fresh);
    launch(fresh, fresh.compile(kKernels).kernel("add"), {kCount / 256, 256}, read_write(x), 1);
    EXPECT_TRUE(contents(x) == ramp(kCount, 1));
  }
};

TEST_F(CudaChild, AFaultReachesEveryLaterUse) {
  expect_in_new_process([&] { fault(); });
}

TEST_F(CudaChild, AResetIsAnErrorForEveryLaterUse) {
  expect_in_new_process([&] { reset(false); });
}

TEST_F(CudaChild, AfterAResetFerryFreesNothingOfTheNewContexts) {
  expect_in_new_process([&] { reset(true); });
}

TEST_F(CudaChild, AResetMayComeLastWithWorkInFlight) {
  expect_in_new_process([&] {
    const auto x = tensor_of(ramp(1 << 20));
    const Stream busy = gpu.new_stream();
    const Kernel add = kernel("add");
    spin(busy);
    launch(busy, add, {1, 4}, read_write(x), 1);
    EXPECT_EQ(call_driver("cuDevicePrimaryCtxReset_v2", 0), 0);
  });
}

TEST_F(CudaChild, AForkLeavesAWorkingHost) {
  const auto x = tensor_of(ramp(100'000));
  const SharedTensor<int> on_card({});
  launch(stream, kernel("ns::mangled"), {1, 1}, write_only(on_card));
  spin(stream);
  touch(x, stream);

  const pid_t child = fork();
  if (child == 0) {
    EXPECT_FERRY_ERROR(cuda::shared(), kNoDevice, "forked");
    EXPECT_FERRY_ERROR(gpu.new_stream(), kNoDevice, "forked");
    EXPECT_FERRY_ERROR(x.read(stream), kNoDevice, "forked");
    EXPECT_FERRY_ERROR(contents(on_card), kNoDevice, "forked");
    add_on(host().new_stream(), x, 1);
    EXPECT_TRUE(contents(x) == ramp(100'000, 1));
    EXPECT_NE(open("auto"), gpu);
    std::fflush(stdout);
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(contents(on_card), Ints{42});
}

TEST(CudaGuest, TheHostAloneLoadsNoDriver) {
  expect_in_new_process([] {
    const cuda::LazyStream unused;
    EXPECT_EQ(contents(tensor_of(ramp(4)).clone()), ramp(4));
    std::stringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    EXPECT_EQ(maps.str().find("libcuda"), std::string::npos);
  });
}

}  // namespace
}  // namespace ferry::testing
