// In a forked child everything gives a result or an error, and the host works fully.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "ferry/ops/ops.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

class Fork : public ::testing::Test {
 protected:
  void SetUp() override {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer cannot start threads in a child of a process that has some";
#endif
  }

  static void expect_in_child(const std::function<void()>& body) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      EXPECT_NO_THROW(body());
      std::fflush(nullptr);
      _exit(HasFailure() ? 1 : 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }

  /// Large enough to be shared among threads.
  static void multiply_on(const Stream& stream) {
    const SharedTensor<float> a({128, 128});
    const SharedTensor<float> c({128, 128});
    ops::assign(stream, a, 1.0);
    ops::gemm(stream, a, a, c);
    when_done(stream).get();
    EXPECT_EQ(contents(c).back(), 128);
  }

  const Device device = sim::new_device({.max_delay = {}});
};

TEST_F(Fork, IdleStreamsAndOperationsGoOn) {
  const std::array<Stream, 3> streams{host(), host().new_stream(), device};
  const auto use_all = [&] { std::ranges::for_each(streams, multiply_on); };
  use_all();
  expect_in_child([&] {
    use_all();
    expect_in_child(use_all);
  });
  use_all();
}

TEST_F(Fork, AStreamWithWorkHasFailedInTheChildAlone) {
  const auto finished = tensor_of(ramp(4));
  const auto pending = tensor_of(ramp(4));
  const Stream stream = device.new_stream();
  add_on(stream, finished, 1);
  stream.synchronize();
  Hold hold(stream);
  add_on(stream, pending, 1);
  std::future<void> future = when_done(stream);
  expect_in_child([&] {
    EXPECT_FERRY_ERROR(future.get(), kDevice, "forked");
    EXPECT_FERRY_ERROR(contents(pending), kDevice, "forked");
    EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "forked");
    EXPECT_EQ(contents(finished), ramp(4, 1));
    fill_on(device, pending, 3);
    EXPECT_EQ(contents(pending), Ints(4, 3));
  });
  hold.release();
  future.get();
  EXPECT_EQ(contents(pending), ramp(4, 1));
}

TEST_F(Fork, ADefaultStreamWithWorkIsReplaced) {
  const Hold hold(device);
  expect_in_child([&] { multiply_on(device); });
}

TEST_F(Fork, AnotherThreadsGuardIsAnErrorAndTheForkersOwnStillWorks) {
  const auto x = tensor_of(ramp(4));
  const auto y = tensor_of(ramp(4));
  auto theirs = std::async(std::launch::async, [&] { return x.read(host()); }).get();
  const std::jthread waiter([&] { add_on(host(), x, 1); });
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  auto own = y.read_write(host());
  expect_in_child([&] {
    EXPECT_EQ(contents(x), ramp(4));
    EXPECT_FERRY_ERROR(x.read_write(host()), kAccessConflict, "forked");
    std::future<Ints> reader = std::async(std::launch::async, [&] { return contents(y); });
    std::ranges::fill(own.span(), 8);
    own.release();
    EXPECT_EQ(reader.get(), Ints(4, 8));
  });
  theirs.release();
}

TEST_F(Fork, TheChildWorksIfAnotherThreadWasUsingTheHostForTheFirstTime) {
  const auto first_use = [] { EXPECT_EQ(contents(tensor_of(ramp(4))), ramp(4)); };
  expect_in_new_process([&] {
    for (int delay = 0; delay < 600 && !HasFailure(); delay += 10) {
      expect_in_child([&] {
        const std::jthread other(first_use);
        std::this_thread::sleep_for(std::chrono::microseconds(delay));
        expect_in_child(first_use);
      });
    }
  });
}

TEST_F(Fork, TheChildWorksWhateverOtherThreadsWereDoing) {
  const auto weights = tensor_of(ramp(64));
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) touch(weights, host());
    EXPECT_EQ(contents(weights.clone()), ramp(64));
    Ints own = ramp(64);
    add_on(device.new_stream(), borrow(std::span(own)), 1);
    multiply_on(host());
    multiply_on(host().new_stream());
  };
  work();
  std::vector<std::jthread> others(3);
  for (std::jthread& other : others) {
    other = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) work();
    });
  }
  for (int i = 0; i < 40 && !HasFailure(); ++i) expect_in_child(work);
}

}  // namespace
}  // namespace ferry::testing
