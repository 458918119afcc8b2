#include <thread>
#include <unordered_set>

#include "backends/cuda/test_driver.h"

namespace ferry::testing {
namespace {

using cuda::Context;
using cuda::Ownership;

class CudaContext : public OnGpu {
 protected:
  static void add(const Stream& on, const SharedTensor<int>& x, int amount) {
    launch(on, on.device().compile(kKernels).kernel("add"), {1, x.size()}, read_write(x), amount);
  }
};

TEST(CudaShared, GivesTheSameAnswerEachTime) {
  const auto answer = []() -> std::string {
    try {
      return cuda::shared() == open("cuda:0") ? "the card" : "another device";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kNoDevice);
      return error.what();
    }
  };
  const std::string first = answer();
  EXPECT_EQ(answer(), first);
  EXPECT_TRUE(first == "the card" || first.find("CUDA driver") != std::string::npos) << first;
}

TEST_F(CudaContext, DescribesItsCard) {
  const Context context(gpu);
  const cuda::DeviceInfo& info = context.info();
  EXPECT_EQ(info.arch(),
            "sm_" + std::to_string(10 * info.capability_major + info.capability_minor));
  EXPECT_EQ(info.name, context.hardware().name);
  EXPECT_GT(info.multiprocessors, 0);
  EXPECT_GE(info.driver_version, 12000);
}

TEST_F(CudaContext, OneContextIsOneDevice) {
  const Context primary(gpu);
  EXPECT_EQ(Context::wrap(primary.native(), Ownership::kBorrowed).device(), gpu);
  const Context own = Context::wrap(new_context(), Ownership::kOwned);
  const Context again = Context::wrap(own.native(), Ownership::kBorrowed);
  EXPECT_EQ(own.device(), again.device());
  EXPECT_NE(own.id(), primary.id());
  EXPECT_EQ((std::unordered_set{primary, own, again, Context(gpu)}).size(), 2);
  EXPECT_FERRY_ERROR(Context::wrap(primary.native(), Ownership::kOwned), kInvalidArgument, "own");
  EXPECT_FERRY_ERROR(Context::wrap(nullptr, Ownership::kBorrowed), kInvalidArgument, "null");
}

TEST_F(CudaContext, ATensorMovesBetweenContextsAndKeepsAnOwnedOneAlive) {
  const auto x = tensor_of(ramp(8));
  {
    const Device other = Context::wrap(new_context(), Ownership::kOwned).device();
    for (int i = 0; i < 10; ++i) {
      add(stream, x, 1);
      add(other, x, 10);
    }
    EXPECT_FERRY_ERROR(launch(other, kernel("spin"), {1, 1}, 0LL), kInvalidArgument,
                       "another context");
  }
  EXPECT_EQ(contents(x), ramp(8, 110));
}

TEST_F(CudaContext, ABorrowedOneIsLeftToItsOwner) {
  CUctx_st* const raw = new_context();
  const auto x = tensor_of(ramp(8));
  {
    const Device other = Context::wrap(raw, Ownership::kBorrowed).device();
    add(other, x, 1);
    x.drop(other);
  }
  EXPECT_EQ(call_driver("cuCtxDestroy_v2", raw), 0);
  add(stream, x, 1);
  EXPECT_EQ(contents(x), ramp(8, 2));
}

TEST_F(CudaContext, TheCallersCurrentContextIsLeftAsItWas) {
  const Context other = Context::wrap(new_context(), Ownership::kOwned);
  const auto work = [&](CUctx_st* expected) {
    const auto x = tensor_of(ramp(100'000));
    const Stream fresh = gpu.new_stream();
    add(fresh, x.slice(0, 8), 1);
    delay(fresh);
    EXPECT_EQ(contents(x.slice(0, 8)), ramp(8, 1));
    Context(gpu).synchronize();
    gpu.release_cached_memory();
    EXPECT_EQ(current_context(), expected);
  };
  std::jthread([&] {
    work(nullptr);
    const cuda::ContextGuard outer(other);
    {
      const cuda::ContextGuard inner{Context(gpu)};
      work(Context(gpu).native());
    }
    work(other.native());
  });
}

}  // namespace
}  // namespace ferry::testing
