// Every request gets its turn, and waiting for it makes nobody hang.
#include <atomic>
#include <barrier>
#include <thread>

#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using namespace std::chrono_literals;

class Fairness : public ::testing::Test {
 protected:
  /// Threads whose guards overlap, so that there is never a moment without one.
  template <class Open>
  void keep_busy(int threads, std::chrono::microseconds time, Open open) {
    for (int i = 0; i < threads; ++i) {
      crowd_.emplace_back([=, this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const auto guard = open();
          ++opened_;
          std::this_thread::sleep_for(time + time * i / 7);
        }
      });
    }
    while (opened_ < threads) std::this_thread::yield();
    opened_ = 0;
  }

  /// The limit is only there so that starving is a failure and not a hang.
  void expect_gets_through(const std::function<void()>& request) {
    std::future<void> done = std::async(std::launch::async, request);
    EXPECT_EQ(done.wait_for(20s), std::future_status::ready);
    crowd_.clear();
    done.get();
  }

  const Device device = sim::new_device();
  const SharedTensor<int> x = tensor_of(ramp(64), "x");
  const SharedTensor<int> y = tensor_of(ramp(64), "y");

 private:
  std::atomic<int> opened_ = 0;
  std::vector<std::jthread> crowd_;
};

TEST_F(Fairness, ReadersDoNotKeepAWriterOut) {
  for (const std::chrono::microseconds time : {1ms, 60ms}) {
    keep_busy(8, time, [&] { return x.read(device); });
    expect_gets_through([&] { add_on(host(), x, 1); });
  }
  EXPECT_EQ(contents(x), ramp(64, 2));
}

TEST_F(Fairness, WritersOfPartsDoNotKeepAReaderOfTheWholeOut) {
  for (int part = 0; part < 8; ++part)
    keep_busy(1, 1ms + part * 53us,
              [&, part] { return x.slice(part, part + 1).read_write(host()); });
  expect_gets_through([&] { EXPECT_EQ(contents(x), ramp(64)); });
}

TEST_F(Fairness, AJointRequestGetsAllItsOperandsAtOnce) {
  keep_busy(4, 1ms, [&] { return x.read(host()); });
  keep_busy(4, 1ms, [&] { return y.read(device); });
  expect_gets_through([&] { const auto both = acquire(device, read_write(x), write_only(y)); });
}

TEST_F(Fairness, HousekeepingGetsItsTurnToo) {
  keep_busy(8, 1ms, [&] { return x.read(device); });
  keep_busy(1, 1ms, [&] { return y.slice(0, 1).read_write(host()); });
  keep_busy(1, 1100us, [&] { return y.slice(1, 2).read_write(host()); });
  expect_gets_through([&] {
    x.drop(device);
    x.copy_from(device, y.clone());
    x.copy_from(sim::new_device(), y);
  });
  EXPECT_EQ(contents(x), ramp(64));
}

TEST_F(Fairness, AReaderMayReadAgainWhileAWriterWaitsForIt) {
  auto first = x.read(host());
  const std::jthread writer([&] { add_on(host(), x, 1); });
  for (int i = 0; i < 100; ++i) {
    std::this_thread::sleep_for(200us);
    EXPECT_EQ(contents(x), ramp(64));
  }
  first.release();
}

TEST_F(Fairness, AReaderMayWaitForAnotherThreadsReadsWhileAWriterWaits) {
  auto first = x.read(host());
  const std::jthread writer([&] { add_on(host(), x, 1); });
  std::this_thread::sleep_for(5ms);
  std::jthread([&] {
    for (int i = 0; i < 10'000; ++i) ASSERT_EQ(contents(x).front(), 0);
  }).join();
  first.release();
}

TEST_F(Fairness, ReadersThatMeetAtABarrierGoOnBesideAWriter) {
  constexpr int kReaders = 4;
  std::barrier meeting(kReaders);
  std::atomic<int> writes = 0;
  {
    const std::jthread writer([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++writes) add_on(host(), x, 1);
    });
    std::vector<std::jthread> readers(kReaders);
    for (std::jthread& reader : readers) {
      reader = std::jthread([&] {
        for (int round = 0; round < 20; ++round) {
          const auto in = x.read(host());
          meeting.arrive_and_wait();
        }
      });
    }
  }
  EXPECT_EQ(contents(x), ramp(64, writes));
}

// Each reader ends its guard only once the other has opened the next, so the writer has to be last.
TEST_F(Fairness, ReadersThatRelieveEachOtherGoOnBesideAWriter) {
  Access<const int> held = x.read(host());
  held.detach();
  const std::jthread writer([&] { add_on(host(), x, 1); });
  for (int round = 0; round < 1000; ++round) {
    Access<const int> next = x.read(host());
    ASSERT_EQ(next.data()[0], 0);
    next.detach();
    held = std::move(next);
    std::this_thread::sleep_for(200us);
  }
  held.release();
}

// If each turn woke all the others, this would outlast the test's time limit.
TEST_F(Fairness, ALongLineMovesOn) {
#ifdef __SANITIZE_THREAD__
  constexpr int kThreads = 200;  // Each takes megabytes there.
#else
  constexpr int kThreads = 3000;
#endif
  auto first = x.read(host());
  std::vector<std::jthread> line(kThreads);
  for (std::jthread& thread : line) thread = std::jthread([&] { add_on(host(), x, 1); });
  first.release();
  line.clear();
  EXPECT_EQ(contents(x), ramp(64, kThreads));
}

TEST(DetachedGuard, ItsOpenerWaitsForIt) {
  const auto x = tensor_of(ramp(4));
  auto out = x.write_only(host());
  EXPECT_FERRY_ERROR(x.read(host()), kAccessConflict, "this thread");
  out.detach();
  const std::jthread filler([out = std::move(out)]() mutable {
    std::this_thread::sleep_for(20ms);
    std::ranges::fill(out.span(), 5);
    out.release();
  });
  EXPECT_EQ(contents(x), Ints(4, 5));
}

TEST(DetachedGuard, BecomesTheGuardOfTheThreadThatAttachesIt) {
  const auto x = tensor_of(ramp(4));
  auto guard = x.read_write(host());
  guard.detach();
  std::jthread([&] {
    guard.attach();
    EXPECT_FERRY_ERROR(x.read(host()), kAccessConflict, "this thread");
    guard.release();
  }).join();
  guard.detach();  // A guard of nothing.
  EXPECT_EQ(contents(x), ramp(4));
}

TEST(DetachedGuard, PublishesNothingIfAnExceptionEndsItElsewhere) {
  const auto x = tensor_of(ramp(4));
  auto out = x.write_only(sim::new_device());
  out.detach();
  auto receiver = std::async(std::launch::async, [&] {
    const auto taken = std::move(out);
    throw std::runtime_error("planted");
  });
  EXPECT_EQ(contents(x), ramp(4));
  EXPECT_THROW(receiver.get(), std::runtime_error);
}

}  // namespace
}  // namespace ferry::testing
