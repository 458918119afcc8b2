// Guards that meet, joint acquires and launches.
#include <atomic>
#include <barrier>
#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

TEST(Guards, ReadersShareAndDisjointWritersCoexist) {
  const auto x = tensor_of(ramp(4));
  const auto first = x.slice(0, 2).read(host());
  const auto second = x.slice(0, 2).read(host());
  const auto writer = x.slice(2, 3).read_write(host());
  const auto remote = x.slice(3, 4).write_only(open("sim:0"));
  EXPECT_EQ(first.data(), second.data());
}

TEST(Guards, AWriterAgainstItsOwnThreadIsAConflict) {
  const auto x = tensor_of(ramp(4), "x");
  {
    const auto reader = x.slice(1, 3).read(host());
    EXPECT_FERRY_ERROR(x.read_write(host()), kAccessConflict, "reads bytes [4, 12) of tensor 'x'");
    EXPECT_FERRY_ERROR(x.write_only(open("sim:0")), kAccessConflict, "this thread");
    EXPECT_FERRY_ERROR(x.discard(), kAccessConflict, "");
    EXPECT_FERRY_ERROR(x.drop(host()), kAccessConflict, "");
  }
  const auto writer = x.read_write(host());
  EXPECT_FERRY_ERROR(x.read(host()), kAccessConflict, "writes");
  EXPECT_FERRY_ERROR(x.clone(), kAccessConflict, "");
}

TEST(Guards, AReaderWaitsForAnotherThreadsWriter) {
  const auto x = tensor_of(ramp(1));
  auto writer = x.read_write(host());
  const std::jthread reader([&] { EXPECT_EQ(contents(x), Ints{5}); });
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  writer.data()[0] = 5;
  writer.release();
}

TEST(Guards, ACycleIsAConflictForExactlyOneThread) {
  constexpr int kThreads = 3;
  const std::array tensors{tensor_of(ramp(1)), tensor_of(ramp(1)), tensor_of(ramp(1))};
  std::barrier holding(kThreads);
  std::atomic<int> conflicts{0};
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      const auto own = tensors[t].read_write(host());
      holding.arrive_and_wait();
      const auto reach = [&] { touch(tensors[(t + 1) % kThreads], host()); };
      if (throws(reach, ErrorCode::kAccessConflict, "waiting for this one")) ++conflicts;
    });
  }
  threads.clear();
  EXPECT_EQ(conflicts, 1);
}

TEST(Acquire, OppositeOrdersDoNotDeadlock) {
  const auto a = tensor_of(Ints(1));
  const auto b = tensor_of(Ints(1));
  const auto work = [](const SharedTensor<int>& first, const SharedTensor<int>& second) {
    for (int i = 0; i < 5000; ++i) {
      const auto [x, y] = acquire(host(), read_write(first), read_write(second));
      ++x.data()[0];
      ++y.data()[0];
    }
  };
  {
    const std::jthread one(work, a, b);
    work(b, a);
  }
  EXPECT_EQ(contents(a), Ints{10000});
  EXPECT_EQ(contents(b), Ints{10000});
}

TEST(Acquire, IsAllOrNothing) {
  const Device device = sim::new_device();
  const auto x = tensor_of(ramp(4));
  const SharedTensor<int> unwritten({4});
  EXPECT_FERRY_ERROR(acquire(device, write_only(x), read(unwritten)), kUninitialized, "");
  EXPECT_TRUE(x.is_current(host()));
  const auto unlocked = x.read_write(host());
  EXPECT_EQ(unlocked.data()[3], 3);
}

TEST(Acquire, OverlappingOperandsShareMemory) {
  const Stream stream = sim::new_device().new_stream();
  const auto x = tensor_of(ramp(4));
  const auto later = write_only(x.slice(1, 4));  // Owns its temporary.
  {
    const auto [out, in] = acquire(stream, later, read(x.slice(0, 3)));
    EXPECT_EQ(out.data(), in.data() + 1);
    stream.enqueue(
        [from = in.data(), to = out.data()] { std::copy_backward(from, from + 3, to + 3); });
  }
  EXPECT_EQ(contents(x), (Ints{0, 0, 1, 2}));
  EXPECT_EQ(stream.device().stats().bytes_in, 12);
}

TEST(Acquire, ManyReadersFetchOnce) {
  const Device device = sim::new_device();
  const auto x = tensor_of(ramp(1000));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) threads.emplace_back([&] { touch(x, device.new_stream()); });
  threads.clear();
  EXPECT_EQ(device.stats().bytes_in, 4000);
}

class Launch : public ::testing::Test {
 protected:
  const Device device = fake_device();
  const Kernel add = device.compile("source").kernel("add");
  const SharedTensor<int> x = tensor_of(ramp(4));
};

TEST_F(Launch, PassesTensorsAndValues) {
  launch(device, add, {1, 2}, read_write(x.slice(1, 3)), 10);
  launch(device.new_stream(), add, {2, std::size_t{2}}, read_write(x), 100);
  EXPECT_EQ(contents(x), (Ints{100, 111, 112, 103}));
}

TEST_F(Launch, WaitsForItsEvents) {
  const Stream worker = host().new_stream();
  Hold hold(worker);
  launch(device, add, {.grid = 1, .block = 4, .after = {worker.record()}}, read_write(x), 1);
  EXPECT_FALSE(device.default_stream().record().query());
  hold.release();
  EXPECT_EQ(contents(x), ramp(4, 1));
}

TEST_F(Launch, DoesNothingForAnEmptyGrid) {
  launch(device, add, {0, 256}, read_write(x.slice(0, 0)), 1);
  EXPECT_EQ(contents(x), ramp(4));
}

TEST_F(Launch, LosesNothingWhenRefused) {
  {
    const auto only_there = x.read_write(device);
  }
  EXPECT_FERRY_ERROR(launch(device, add, {1, 4}, write_only(x)), kInvalidArgument, "2 arguments");
  EXPECT_FERRY_ERROR(launch(host(), add, {1, 4}, write_only(x), 1), kInvalidArgument,
                     "compiled for fake:0");
  EXPECT_FERRY_ERROR(launch(device, add, {-1, 4}, write_only(x), 1), kInvalidArgument, "negative");
  EXPECT_FERRY_ERROR(launch(device, add, {1, 0}, write_only(x), 1), kInvalidArgument, "no threads");
  EXPECT_EQ(contents(x), ramp(4));
}

TEST(RepeatedAccess, SeesWhatAnOverlappingGuardSpoiled) {
  const auto x = tensor_of(ramp(4));
  {
    auto accesses = acquire(host(), read(x), write_only(x));
    try {
      const auto out = std::move(std::get<1>(accesses));
      throw std::runtime_error("half written");
    } catch (const std::runtime_error&) {  // Ignored: it has ended the guard.
    }
  }
  EXPECT_FERRY_ERROR(x.read(host()), kUninitialized, "never written");
}

TEST(RunTimeOperands, AreAcquiredAndLaunchedLikeAnyOthers) {
  const Device device = fake_device();
  const auto x = tensor_of(ramp(4));
  const SharedTensor<int> unwritten({2});
  std::vector<AnyRequest> requests{write_only(x.slice(0, 2)), read(unwritten)};
  EXPECT_FERRY_ERROR(acquire_all(device, requests), kUninitialized, "never written");
  requests = {read(x), read(AnyTensor(x).slice(1, 2))};
  EXPECT_EQ(acquire_all(host(), requests).at(1).size(), sizeof(int));

  const Kernel add = device.compile("source").kernel("add");
  const std::vector<AnyArgument> arguments{read_write(x), std::vector(4, std::byte{0xFF})};
  launch_with(device, add, {1, 4}, arguments);
  EXPECT_FERRY_ERROR(timed_launch(device, add, {1, 4}, read_write(x), 1), kUnsupported, "time");
  EXPECT_EQ(contents(x), ramp(4, -1));
}

}  // namespace
}  // namespace ferry::testing
