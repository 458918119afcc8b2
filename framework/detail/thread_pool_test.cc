// However much host work there is, it gets done, and by few threads.
#include "ferry/framework/detail/thread_pool.h"

#include <sched.h>

#include <latch>
#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"
#include "tests/support/process.h"

namespace ferry::testing {
namespace {

using namespace std::chrono_literals;

struct Forgotten {
  struct promise_type {
    Forgotten get_return_object() noexcept { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() { ADD_FAILURE(); }
  };
};

Forgotten after(Event event, std::function<void()> action) {
  co_await event;
  action();
}

class ThreadPool : public ::testing::Test {
 protected:
  /// With a few for ticks in which the machine gave no thread any time.
  void expect_few_threads() const { EXPECT_LE(thread_total() - before_, detail::cores() + 48); }

  static std::vector<Stream> streams(int count) {
    std::vector<Stream> made;
    std::generate_n(std::back_inserter(made), count, [] { return host().new_stream(); });
    return made;
  }

 private:
  const std::int64_t before_ = thread_total();
};

TEST_F(ThreadPool, StreamsThatWaitForAnEventHoldNoThread) {
  for (const Device& device : {host(), fake_device()}) {
    const Stream source = device.new_stream();
    Hold hold(source);
    const Event event = source.record();
    std::atomic<int> ran = 0;
    const std::vector<Stream> waiting = streams(500);
    for (const Stream& stream : waiting) {
      stream.wait(event);
      stream.enqueue([&] { ++ran; });
    }
    std::this_thread::sleep_for(50ms);
    expect_few_threads();
    EXPECT_EQ(ran, 0);
    hold.release();
    for (const Stream& stream : waiting) stream.synchronize();
    EXPECT_EQ(ran, 500);
  }
}

TEST_F(ThreadPool, FuturesHoldNoThreadInWhateverOrderTheyAreAskedFor) {
  for (const Device& device : {host(), fake_device()}) {
    const Stream stream = device.new_stream();
    Hold hold(stream);
    std::vector<Event> events;
    std::generate_n(std::back_inserter(events), 500, [&] { return stream.record(); });
    std::vector<std::future<void>> futures;
    std::transform(events.rbegin(), events.rend(), std::back_inserter(futures),
                   [](const Event& event) { return when_done(event); });
    EXPECT_EQ(futures.back().wait_for(50ms), std::future_status::timeout);
    expect_few_threads();
    hold.release();
    for (std::future<void>& future : futures) future.get();
  }
}

TEST_F(ThreadPool, CoroutinesThatBlockOnStreamsDoNotGetAThreadEach) {
  constexpr int kCoroutines = 2000;
  const Stream start = host().new_stream();
  Hold hold(start);
  std::atomic<int> ended = 0;
  for (int i = 0; i < kCoroutines; ++i) {
    after(start.record(), [&] {
      const Stream own = host().new_stream();
      own.enqueue([] {});
      own.synchronize();
      ++ended;
    });
  }
  hold.release();
  while (ended < kCoroutines) std::this_thread::sleep_for(1ms);
  expect_few_threads();
}

TEST_F(ThreadPool, GrowsForCoroutinesThatWaitForEachOtherBesideABusyStream) {
  const int count = detail::cores() + 20;
  const auto all = std::make_shared<std::latch>(count);
  const Stream stream = host().new_stream();
  Hold hold(stream);
  for (int i = 0; i < count; ++i) after(stream.record(), [all] { all->arrive_and_wait(); });
  hold.release();
  for (; !all->try_wait(); stream.synchronize()) delay(stream, 0ms);
  EXPECT_TRUE(stream.record().query());
}

TEST_F(ThreadPool, BusyStreamsTakeTurns) {
  const std::vector<Stream> busy = streams(300);
  std::vector<Ints> orders(busy.size());
  for (int step = 0; step < 20; ++step) {
    for (std::size_t i = 0; i < busy.size(); ++i) {
      busy[i].enqueue([&order = orders[i], step] {
        std::this_thread::sleep_for(100us);
        order.push_back(step);
      });
    }
  }
  for (const Stream& stream : busy) stream.synchronize();
  expect_few_threads();
  for (const Ints& order : orders) EXPECT_EQ(order, ramp(20));
}

TEST_F(ThreadPool, GrowsForFunctionsThatWaitForEachOther) {
  const int count = detail::cores() + 100;
  std::latch all(count);
  const std::vector<Stream> meeting = streams(count);
  for (const Stream& stream : meeting) stream.enqueue([&] { all.arrive_and_wait(); });
  for (const Stream& stream : meeting) stream.synchronize();
  EXPECT_TRUE(all.try_wait());
}

TEST_F(ThreadPool, AGuardThatOneStreamsFunctionKeepsIsWaitedForByAnothers) {
  const auto x = tensor_of(ramp(4));
  const Stream first = host().new_stream();
  const Stream second = host().new_stream();
  Access<int> kept;
  first.enqueue([&] { kept = x.read_write(host()); });
  first.synchronize();
  std::this_thread::sleep_for(5ms);  // The same thread is now the next to be given work.
  second.enqueue([&] { EXPECT_EQ(contents(x).front(), 7); });
  std::this_thread::sleep_for(20ms);
  kept.data()[0] = 7;
  kept.release();
  second.synchronize();
}

TEST_F(ThreadPool, DoesNotKeepToTheCoreOfAPinnedThread) {
  const auto own_cores = [] {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    return CPU_COUNT(&allowed);
  };
  const int all = own_cores();
  if (all < 2) GTEST_SKIP() << "there is only one core";
  expect_in_new_process([&] {
    std::jthread([&] {
      cpu_set_t one{};
      CPU_SET(sched_getcpu(), &one);
      sched_setaffinity(0, sizeof one, &one);
      const Stream stream = host().new_stream();
      stream.enqueue([&] { EXPECT_EQ(own_cores(), all); });
      stream.synchronize();
    }).join();
    EXPECT_EQ(detail::cores(), all);
  });
}

TEST(ForEachPart, RunsEachPartOnceAlsoWhenLoopsNestAndOverlap) {
  constexpr std::int64_t kParts = 37;
  std::vector<std::atomic<int>> runs(kParts * kParts);
  {
    std::vector<std::jthread> callers(8);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        native::for_each_part(kParts, [&](std::int64_t i) {
          native::for_each_part(kParts, [&](std::int64_t j) { ++runs[i * kParts + j]; });
        });
      });
    }
  }
  EXPECT_TRUE(std::ranges::all_of(runs, [](const auto& count) { return count == 8; }));
  native::for_each_part(0, [](std::int64_t) { ADD_FAILURE(); });
}

TEST(ForEachPart, UsesAHelperAndThrowsItsFailure) {
  if (native::thread_count() < 2) GTEST_SKIP() << "there is only one core";
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> helped = false;
  const auto work = [&](std::int64_t) {
    if (std::this_thread::get_id() != caller) {
      helped = true;
      throw Error(ErrorCode::kIo, "planted");
    }
    std::this_thread::sleep_for(helped ? 0ms : 1ms);
  };
  EXPECT_FERRY_ERROR(native::for_each_part(10'000, work), kIo, "planted");
}

TEST_F(ThreadPool, TheLoopsOfAllStreamsShareTheirHelpers) {
  constexpr int kStreams = 4;
  std::atomic<int> inside = 0;
  std::atomic<int> too_many = 0;
  const auto part = [&](std::int64_t) {
    too_many += ++inside > kStreams + native::thread_count() - 1;
    std::this_thread::sleep_for(200us);
    --inside;
  };
  const std::vector<Stream> looping = streams(kStreams);
  for (const Stream& stream : looping) stream.enqueue([&] { native::for_each_part(200, part); });
  for (const Stream& stream : looping) stream.synchronize();
  EXPECT_EQ(too_many, 0);
}

TEST(ForEachPart, RunsEachPartOnceHoweverManyLoopsAreOpen) {
  // More threads than there are places for open loops, each inside a loop at the same time.
  constexpr int kThreads = 70;
  std::latch all_inside(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      std::vector<int> counts(t % 9 + 2);
      const std::thread::id owner = std::this_thread::get_id();
      bool has_arrived = false;
      native::for_each_part(std::ssize(counts), [&](std::int64_t part) {
        ++counts[part];
        if (std::this_thread::get_id() == owner && !std::exchange(has_arrived, true))
          all_inside.arrive_and_wait();
      });
      if (!has_arrived) all_inside.count_down();
      EXPECT_EQ(counts, std::vector(counts.size(), 1));
    });
  }
}

}  // namespace
}  // namespace ferry::testing
