// Eviction in stream order: what it overlaps, what bounds it, and what a failure leaves.
#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"
#include "tests/support/process.h"

namespace ferry::testing {
namespace {

using sim::Call;

constexpr int kInts = 1 << 14;
constexpr std::uint64_t kUnit = kInts * sizeof(int);

std::vector<SharedTensor<int>> tensors(int count) {
  std::vector<SharedTensor<int>> all(count);
  for (int i = 0; i < count; ++i) all[i] = tensor_of(ramp(kInts, i));
  return all;
}

/// With pinned memory and without.
class WriteBack : public ::testing::TestWithParam<bool> {
 protected:
  const Device device = sim::new_device({.max_delay = {}, .pins = GetParam()});
  const Stream stream = device.new_stream();

  /// Runs `step` on each of 500 slices of 64 elements, on another thread and with the stream held.
  /// Returns how many had been issued when that thread came to a stop.
  int issued_while_held(const SharedTensor<int>& x,
                        const std::function<void(const SharedTensor<int>&)>& step) {
    Hold hold(stream);
    std::atomic<int> issued{0};
    const std::jthread producer([&] {
      for (int i = 0; i < 500; ++i, ++issued) step(x.slice(64 * i, 64 * (i + 1)));
    });
    while (issued < 32) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const int count = issued;
    hold.release();
    return count;
  }
};
INSTANTIATE_TEST_SUITE_P(, WriteBack, ::testing::Bool());

TEST_P(WriteBack, DoesNotBlockTheCaller) {
  device.set_memory_budget(3 * kUnit);
  const auto t = tensors(20);
  Hold hold(stream);
  for (int pass = 0; pass < 2; ++pass) {
    for (const auto& each : t) add_on(stream, each, 1);
  }
  hold.release();
  for (int i = 0; i < 20; ++i) EXPECT_EQ(contents(t[i]), ramp(kInts, i + 2));
  EXPECT_EQ(sim::calls(device, Call::kAllocate), 3);
}

TEST_P(WriteBack, ToBorrowedMemoryDoesNotBlockEither) {
  device.set_memory_budget(kUnit);
  Ints mine(3 * kInts);
  const auto x = borrow(std::span(mine));
  Hold hold(stream);
  for (int i = 0; i < 3; ++i) fill_on(stream, x.slice(i * kInts, (i + 1) * kInts), 7);
  hold.release();
  x.write_back();
  EXPECT_EQ(mine, Ints(3 * kInts, 7));
}

TEST_P(WriteBack, AndTheNextUploadOverlapTheWork) {
  device.set_memory_budget(6 * kUnit);
  const auto t = tensors(16);
  for (int i = 0; i < 12; ++i) add_on(stream, t[i], 1);
  // While one piece's work is held up, the next piece arrives and an earlier one leaves.
  const Hold hold(stream);
  add_on(stream, t[12], 1);
  touch(t[13], stream);
  const Stream other = device.new_stream();
  touch(t[13], other);
  other.synchronize();
  EXPECT_EQ(contents(t[9]), ramp(kInts, 10));
}

TEST_P(WriteBack, TakesAnIdleCopyBeforeABusyOne) {
  device.set_memory_budget(3 * kUnit);
  const auto t = tensors(4);
  const Stream slow = device.new_stream();
  add_on(stream, t[0], 1);
  for (const int i : {1, 2}) touch(t[i], slow);
  device.synchronize();
  const Hold hold(slow);
  for (const int i : {1, 2}) touch(t[i], slow);
  add_on(stream, t[3], 1);
  stream.synchronize();
  EXPECT_FALSE(t[0].is_current(device));
}

TEST_P(WriteBack, IsBoundedInFlight) {
  device.set_memory_budget(256);
  const auto x = tensor_of(ramp(64 * 500));
  EXPECT_LE(issued_while_held(x, [&](const auto& slice) { add_on(stream, slice, 1); }), 66);
  EXPECT_EQ(contents(x), ramp(x.size(), 1));
}

// A wait for each victim would run into the test's time limit.
TEST_P(WriteBack, ThatHasNoRoomOnTheHostFailsWithoutWaiting) {
  constexpr std::int64_t kWindows = 500;
  const SharedTensor<int> x({8 * kWindows, 1024});
  device.set_memory_budget(kWindows * 4096);
  for (std::int64_t i = 0; i < kWindows; ++i) fill_on(stream, x.slice(i, i + 1), 1);
  host().set_memory_budget(1);
  EXPECT_FERRY_ERROR(x.slice(kWindows, kWindows + 1).write_only(stream), kOutOfMemory, "native");
  host().set_memory_budget(SIZE_MAX);
  EXPECT_TRUE(contents(x.slice(0, kWindows)) == Ints(kWindows * 1024, 1));
}

TEST_P(WriteBack, ThatFailsOnceIsTriedAgain) {
  device.set_memory_budget(kUnit);
  const auto t = tensors(2);
  add_on(stream, t[0], 1);
  sim::fail_nth(device, 1, Call::kCopy, sim::Failure::kLater);
  add_on(stream, t[1], 1);
  EXPECT_NO_THROW(device.synchronize());
  EXPECT_EQ(contents(t[0]), ramp(kInts, 1));
  EXPECT_EQ(contents(t[1]), ramp(kInts, 2));
}

TEST_P(WriteBack, OfFailedWorkLeavesTheNextOwnerAlone) {
  device.set_memory_budget(kUnit);
  const auto t = tensors(2);
  const Stream doomed = device.new_stream();
  Hold hold(doomed);
  doomed.enqueue([] { throw std::runtime_error("planted"); });
  add_on(doomed, t[0], 1);
  add_on(stream, t[1], 1);
  hold.release();
  EXPECT_EQ(contents(t[1]), ramp(kInts, 2));
  EXPECT_FERRY_ERROR(contents(t[0]), kDevice, "planted");
}

TEST_P(WriteBack, ThatAPrefetchBeganIsBoundedToo) {
  device.set_memory_budget(256);
  const SharedTensor<int> x({64 * 500});
  const auto step = [&](const SharedTensor<int>& slice) {
    fill_on(stream, slice, 3);
    slice.prefetch(host());
  };
  EXPECT_LE(issued_while_held(x, step), 66);
  EXPECT_EQ(contents(x), Ints(x.size(), 3));
}

/// Borrowed memory is not pinned, so a transfer that must not block is relayed by a worker.
class Relay : public ::testing::Test {
 protected:
  const Device device = sim::new_device({.max_delay = {}, .pins = true});
  const Stream stream = device.new_stream();
  const Stream worker = host().new_stream();
  Ints mine = Ints(kInts, 1);
  const SharedTensor<int> x = borrow(std::span(mine));
};

TEST_F(Relay, ThatFailsLaterIsNotTrustedByDrop) {
  fill_on(stream, x, 7);
  sim::fail_nth(device, 1, Call::kCopy, sim::Failure::kLater);
  x.prefetch(host());
  x.drop(device);
  EXPECT_EQ(contents(x), Ints(kInts, 7));
}

TEST_F(Relay, ThatIsRefusedKeepsTheTargetsReaders) {
  int seen = 0;
  delay(worker, std::chrono::milliseconds(50));
  {
    const auto in = x.read(worker);
    worker.enqueue([&seen, data = in.data()] { seen = *data; });
  }
  fill_on(stream, x, 7);
  sim::fail_nth(device, 1, Call::kCopy);
  EXPECT_FERRY_ERROR(x.prefetch(host()), kDevice, "simulated failure");
  x.prefetch(host());
  worker.synchronize();
  EXPECT_EQ(seen, 1);
}

TEST_F(Relay, IsNotSkippedForWorkThatItOnlyComesAfter) {
  device.set_memory_budget(2 * kUnit);
  Ints others(kInts);
  const auto doomed = borrow(std::span(others));
  Hold hold(worker);
  worker.enqueue([] { throw std::runtime_error("planted"); });
  fill_on(worker, doomed, 2);
  touch(x, worker);
  const auto held = doomed.read(device.new_stream());
  fill_on(stream, x, 7);
  stream.synchronize();
  fill_on(stream, SharedTensor<int>({kInts}), 3);
  hold.release();
  EXPECT_EQ(contents(x), Ints(kInts, 7));
}

/// Its downloads fail, after spoiling their target, for as long as it is told to.
class UnreliableDevice : public FakeDevice {
 public:
  explicit UnreliableDevice(FakeOptions::Streams streams) : FakeDevice({.streams = streams}) {}

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    if (!is_failing || regions.empty() || target.type() != typeid(native::FlatBox))
      return FakeDevice::sync_out(source, other, target, regions, stream);
    run_on(stream, [bytes = bytes_of(target)] {
      std::ranges::fill(bytes, sim::kPoison);
      throw Error(ErrorCode::kDevice, "the link is down");
    });
    return SyncResult::kEnqueued;
  }

  std::atomic<bool> is_failing{true};
};

TEST(FailedWriteBack, LosesNothingHoweverOftenItFails) {
  for (const auto streams : {FakeOptions::Streams::kGates, FakeOptions::Streams::kHostFunctions}) {
    for (const bool owner_comes_first : {false, true}) {
      const auto backend = std::make_shared<UnreliableDevice>(streams);
      const Device device = make_device(backend);
      const Kernel add = device.compile("source").kernel("add");
      device.set_memory_budget(kUnit);
      const auto t = tensors(3);
      const Stream stream = device.new_stream();
      Hold hold(stream);
      launch(stream, add, {1, kInts}, read_write(t[0]), 1);
      touch(t[1], stream);
      touch(t[2], stream);
      hold.release();
      EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "the link is down");
      EXPECT_FERRY_ERROR(contents(t[0]), kDevice, "the link is down");

      backend->is_failing = false;
      const auto use_block = [&] {
        launch(device.new_stream(), add, {1, kInts}, read_write(t[2]), 1);
      };
      if (owner_comes_first) use_block();
      EXPECT_EQ(contents(t[0].clone()), ramp(kInts, 1));
      if (!owner_comes_first) use_block();
      for (int i = 0; i < 3; ++i) EXPECT_EQ(contents(t[i]), ramp(kInts, i + (i != 1)));
    }
  }
}

TEST(FailedWriteBack, KeepsNoMemoryOnceTheBytesAreOverwritten) {
  if (heap_bytes() == 0) GTEST_SKIP() << "a sanitizer has replaced the heap";
  const auto backend = std::make_shared<UnreliableDevice>(FakeOptions::Streams::kHostFunctions);
  const Device device = make_device(backend);
  device.set_memory_budget(kUnit);
  const auto t = tensors(2);
  const std::int64_t before = heap_bytes();
  for (int round = 0; round < 200; ++round) {
    const Stream stream = device.new_stream();
    backend->is_failing = true;
    Hold hold(stream);
    fill_on(stream, t[0], round);
    touch(t[1], stream);
    hold.release();
    EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "the link is down");
    backend->is_failing = false;
    ASSERT_EQ(contents(t[0]).back(), round);
  }
  EXPECT_LT(heap_bytes() - before, 20 * kUnit);
}

}  // namespace
}  // namespace ferry::testing
