// SharedTensor on top of the backend: right values, and only the stale bytes moved.
#include <thread>

#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

class Coherence : public OnDevice {};
FERRY_FOR_EACH_DEVICE(Coherence);

TEST_P(Coherence, UploadsOnceAndCopiesNothingBack) {
  const auto x = tensor_of(ramp(1001));
  EXPECT_EQ(probe.read_now(stream, x), ramp(1001));
  EXPECT_EQ(probe.read_now(other, x), ramp(1001));
  EXPECT_EQ(contents(x), ramp(1001));
  EXPECT_EQ(meter.bytes_in(), crossing(4004));
  EXPECT_EQ(meter.bytes_out(), 0);
}

TEST_P(Coherence, DownloadsOnlyTheSliceThatIsRead) {
  const SharedTensor<int> x({100, 3});
  probe.write(stream, x, ramp(300));
  EXPECT_EQ(contents(x.slice(7, 8)), ramp(3, 21));
  EXPECT_EQ(meter.bytes_out(), crossing(12));
  EXPECT_EQ(contents(x), ramp(300));
  EXPECT_EQ(meter.bytes_out(), crossing(1200));
  EXPECT_EQ(meter.bytes_in(), 0);
}

TEST_P(Coherence, OneSliceDoesNotMakeItsSiblingCurrent) {
  const auto x = tensor_of(ramp(10));
  touch(x.slice(0, 5), stream);
  EXPECT_TRUE(x.slice(0, 5).is_current(device));
  EXPECT_EQ(x.slice(5, 10).is_current(device), device.is_host());
  EXPECT_EQ(probe.read_now(stream, x.slice(5, 10)), ramp(5, 5));
  EXPECT_EQ(meter.bytes_in(), crossing(40));
}

TEST_P(Coherence, WriteOnlyOnASliceKeepsTheRestAndUploadsNothing) {
  const auto x = tensor_of(ramp(5));
  probe.write(stream, x.slice(1, 3), {-1, -2});
  EXPECT_EQ(contents(x), (Ints{0, -1, -2, 3, 4}));
  EXPECT_EQ(meter.bytes_in(), 0);
  EXPECT_EQ(meter.bytes_out(), crossing(8));
}

TEST_P(Coherence, DiscardOnASliceKeepsTheRestAndMovesNothing) {
  const SharedTensor<int> x({6});
  probe.write(stream, x, ramp(6));
  x.slice(2, 4).discard();
  EXPECT_EQ(meter.bytes_in() + meter.bytes_out(), 0);
  EXPECT_FERRY_ERROR(x.read(stream), kUninitialized, "[8, 16)");
  EXPECT_EQ(contents(x.slice(0, 2)), ramp(2));
  EXPECT_EQ(contents(x.slice(4, 6)), ramp(2, 4));
}

TEST_P(Coherence, FetchesScatteredChangesInOneCall) {
  const auto x = tensor_of(ramp(1000));
  Ints expected = ramp(1000);
  touch(x, stream);
  for (int at = 3; at < 1000; at += 100) assign(x.slice(at, at + 1), {expected[at] = -at});
  const Meter changes(device);
  EXPECT_EQ(probe.read_now(stream, x), expected);
  EXPECT_EQ(changes.bytes_in(), crossing(40));
  EXPECT_EQ(changes.transfers_in(), crossing(1));
}

TEST_P(Coherence, TracksSingleBytes) {
  const auto x = tensor_of(noise(101, 1));
  touch(x.slice(3, 50), stream);
  {
    const auto access = x.slice(11, 18).read_write(stream);
  }
  EXPECT_TRUE(same(contents(x), noise(101, 1)));
  EXPECT_EQ(meter.bytes_in(), crossing(47));
  EXPECT_EQ(meter.bytes_out(), crossing(7));
}

TEST_P(Coherence, EmptyAndRankZeroTensorsWork) {
  const SharedTensor<int> empty({0, 3});
  const auto access = empty.read_write(stream);
  EXPECT_EQ(access.size(), 0);
  empty.prefetch(stream);
  empty.drop(device);
  EXPECT_EQ(contents(empty.clone()), Ints{});
  const SharedTensor<int> scalar({});
  probe.write(stream, scalar, {42});
  EXPECT_EQ(contents(scalar.clone()), Ints{42});
}

TEST_P(Coherence, PrefetchMovesTheBytesOnce) {
  const auto x = tensor_of(ramp(5000));
  x.prefetch(device);
  EXPECT_TRUE(x.is_current(device));
  EXPECT_EQ(probe.read_now(stream, x), ramp(5000));
  delay(stream);
  probe.write(stream, x, ramp(5000, 1));
  x.prefetch(host());
  EXPECT_EQ(contents(x), ramp(5000, 1));
  EXPECT_EQ(meter.bytes_in(), crossing(20000));
  EXPECT_EQ(meter.bytes_out(), crossing(20000));
}

TEST_P(Coherence, CloneIsIndependent) {
  const auto x = tensor_of(ramp(8));
  delay(stream);
  probe.write(stream, x.slice(4, 8), ramp(4, 40));
  const auto copy = x.slice(2, 6).clone();
  probe.write(other, x, Ints(8, 0));
  EXPECT_EQ(contents(copy), (Ints{2, 3, 40, 41}));
  EXPECT_EQ(contents(x), Ints(8, 0));
}

TEST_P(Coherence, DropSavesWhatIsOnlyThere) {
  const auto x = tensor_of(ramp(4));
  delay(stream);
  probe.write(stream, x.slice(1, 2), {-1});
  const std::uint64_t before = device.stats().allocated_bytes;
  if (device.is_host()) {
    EXPECT_FERRY_ERROR(x.drop(device), kInvalidArgument, "only copy");
  } else {
    x.drop(device);
    EXPECT_LT(device.stats().allocated_bytes, before);
    EXPECT_EQ(meter.bytes_out(), 4);
  }
  EXPECT_EQ(contents(x), (Ints{0, -1, 2, 3}));
}

class Ordering : public OnDevice {};
FERRY_FOR_EACH_DEVICE(Ordering);

TEST_P(Ordering, AHostReadNeverSeesAnUnfinishedDownload) {
  const auto x = tensor_of(Ints(1 << 18));
  delay(stream);
  probe.write(stream, x, ramp(1 << 18));
  EXPECT_TRUE(contents(x) == ramp(1 << 18));
}

TEST_P(Ordering, AHostWriteNeverOvertakesAnUpload) {
  const auto x = tensor_of(ramp(1000));
  delay(stream);
  const HostBuffer seen = probe.read(stream, x);
  assign(x, Ints(1000, -1));
  stream.synchronize();
  EXPECT_EQ(seen.ints(), ramp(1000));
}

TEST_P(Ordering, AReadFollowsAnotherStreamsWrite) {
  const auto x = tensor_of(Ints(100));
  delay(stream);
  probe.write(stream, x, ramp(100));
  EXPECT_EQ(probe.read_now(other, x), ramp(100));
}

TEST_P(Ordering, AWriteFollowsAnotherStreamsRead) {
  const SharedTensor<int> x({100});
  probe.write(other, x, ramp(100));
  delay(stream);
  const HostBuffer seen = probe.read(stream, x);
  probe.write(other, x, Ints(100, -1));
  device.synchronize();
  EXPECT_EQ(seen.ints(), ramp(100));
}

TEST_P(Ordering, AWriteFollowsAnotherStreamsWrite) {
  const SharedTensor<int> x({100});
  delay(stream);
  probe.write(stream, x, Ints(100, -1));
  probe.write(other, x, ramp(100));
  device.synchronize();
  EXPECT_EQ(contents(x), ramp(100));
}

TEST_P(Ordering, AnUploadFollowsAWorkersWrite) {
  const Stream worker = host().new_stream();
  const SharedTensor<int> x({100});
  delay(worker);
  fill_on(worker, x, 5);
  EXPECT_EQ(probe.read_now(stream, x), Ints(100, 5));
}

TEST_P(Ordering, FreedMemoryIsNotReusedUnderItsReader) {
  constexpr std::size_t kCount = 12345;
  std::vector<HostBuffer> seen;
  delay(stream);
  for (int i = 0; i < 8; ++i) {
    const SharedTensor<int> x({kCount});
    probe.write(i % 2 == 0 ? stream : other, x, Ints(kCount, i));
    seen.push_back(probe.read(stream, x));
  }
  stream.synchronize();
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(seen[i].ints() == Ints(kCount, i)) << i;
}

TEST_P(Ordering, ATensorOutlivesItsStreamAndDiesOnAnotherThread) {
  SharedTensor<int> x({100});
  {
    const Stream brief = device.new_stream();
    delay(brief);
    probe.write(brief, x, ramp(100));
  }
  std::jthread([x = std::move(x)] { EXPECT_EQ(contents(x), ramp(100)); });
}

TEST_P(Ordering, ThreadsTakeTurnsOnOneTensor) {
  const auto x = tensor_of(Ints(64));
  {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int t = 0; t < 3; ++t) {
      threads.emplace_back([&] {
        const Stream own = device.new_stream();
        for (int i = 0; i < 30; ++i) {
          {
            const auto moved = x.read_write(own);
          }
          const auto access = x.read_write(host());
          for (int& value : access.span()) ++value;
        }
      });
    }
  }
  EXPECT_EQ(contents(x), Ints(64, 90));
}

}  // namespace
}  // namespace ferry::conformance
