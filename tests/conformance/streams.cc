// The contract for streams and events.
#include <thread>

#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

constexpr std::size_t kLarge = 4 << 20;

/// A stream with a long download under way, into `result`.
class Busy : public OnDevice {
 protected:
  void start(const Stream& on) {
    delay(on);
    for (int i = 0; i < 4; ++i) probe.upload(on, memory, old_source, whole);
    probe.upload(on, memory, source, whole);
    probe.download(on, memory, result, whole);
  }
  /// Looks at the end, which is written last.
  bool finished() const { return std::equal(data.end() - 64, data.end(), result.bytes.end() - 64); }

  const std::vector<Region> whole{{0, 0, kLarge}};
  const Bytes data = noise(kLarge, 1);
  const HostBuffer source = probe.buffer(data);
  const HostBuffer old_source = probe.buffer(Bytes(kLarge, 7));
  const HostBuffer result = probe.buffer(Bytes(kLarge));
  const boost::any memory = probe.allocate(kLarge);
};

class Streams : public Busy {};
FERRY_FOR_EACH_DEVICE(Streams);

TEST_P(Streams, RunWorkInOrder) {
  constexpr std::size_t kSteps = 50;
  delay(stream);
  for (std::size_t i = 0; i < kSteps; ++i) {
    probe.upload(stream, memory, source, {{i * 8, 0, 8}});
    probe.download(stream, memory, result, {{0, i * 8, 8}});
  }
  stream.synchronize();
  EXPECT_TRUE(std::equal(data.begin(), data.begin() + kSteps * 8, result.bytes.begin()));
}

TEST_P(Streams, SynchronizeWaitsForAllWork) {
  start(stream);
  backend_of(stream).synchronize();
  EXPECT_TRUE(finished());
}

TEST_P(Streams, FinishTheirWorkAfterTheyAreDestroyed) {
  start(device.new_stream());
  device.synchronize();
  EXPECT_TRUE(finished());
}

TEST_P(Streams, RunHostFunctionsInOrder) {
  start(stream);
  bool saw_result = false;
  stream.enqueue([&] {
    saw_result = finished();
    std::ranges::fill(source.bytes.first(8), 42);
  });
  probe.upload(stream, memory, source, {{0, 0, 8}});
  stream.synchronize();
  EXPECT_TRUE(saw_result);
  EXPECT_EQ(probe.contents(memory, 8), Bytes(8, 42));
}

TEST_P(Streams, TakeWorkFromSeveralThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::size_t t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (std::size_t at = t * 8; at < 1600; at += 32) {
        probe.upload(stream, memory, source, {{at, at, 8}});
        stream.record();
      }
    });
  }
  threads.clear();
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(memory, 1600), noise(1600, 1)));
}

class Events : public Busy {};
FERRY_FOR_EACH_DEVICE(Events);

TEST_P(Events, QueryIsTrueOnlyAfterTheWork) {
  start(stream);
  const auto event = backend_of(stream).record();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!event->query()) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "polling alone never completes it";
    std::this_thread::yield();
  }
  EXPECT_TRUE(finished());
}

TEST_P(Events, SynchronizeReturnsOnlyAfterTheWork) {
  start(stream);
  const auto event = backend_of(stream).record();
  event->synchronize();
  EXPECT_TRUE(finished());
  EXPECT_TRUE(event->query());
}

TEST_P(Events, OfAnIdleStreamComplete) {
  const Event event = stream.record();
  event.synchronize();
  EXPECT_TRUE(event.query());
}

TEST_P(Events, WaitHoldsTheOtherStream) {
  const HostBuffer seen = probe.buffer(Bytes(kLarge));
  start(stream);
  other.wait(stream.record());
  probe.download(other, memory, seen, whole);
  other.synchronize();
  EXPECT_TRUE(same(seen.contents(), data));
}

TEST_P(Events, OfAnotherBackendAreWaitedForOrDeclined) {
  const Stream worker = host().new_stream();
  delay(worker);
  worker.enqueue([&] { std::ranges::fill(source.bytes.first(8), 42); });
  stream.wait(worker.record());
  probe.upload(stream, memory, source, {{0, 0, 8}});
  stream.synchronize();
  EXPECT_EQ(probe.contents(memory, 8), Bytes(8, 42));
  worker.synchronize();
}

TEST_P(Events, CanBeWaitedForByAnotherBackend) {
  const Stream worker = host().new_stream();
  bool saw_result = false;
  start(stream);
  worker.wait(stream.record());
  worker.enqueue([&] { saw_result = finished(); });
  worker.synchronize();
  EXPECT_TRUE(saw_result);
}

class Failures : public OnDevice {
 protected:
  static void fail(const Stream& on) {
    on.enqueue([] { throw std::runtime_error("planted"); });
  }
};
FERRY_FOR_EACH_DEVICE(Failures);

TEST_P(Failures, AreReportedAndStick) {
  fail(stream);
  const Event event = stream.record();
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "planted");
  EXPECT_FERRY_ERROR(event.synchronize(), kDevice, "planted");
  EXPECT_FERRY_ERROR(event.query(), kDevice, "planted");
  EXPECT_FERRY_ERROR(stream.enqueue([] {}), kDevice, "planted");
  EXPECT_NO_THROW(other.synchronize());
}

TEST_P(Failures, StopLaterHostFunctions) {
  bool ran = false;
  EXPECT_FERRY_ERROR((fail(stream), stream.enqueue([&] { ran = true; }), stream.synchronize()),
                     kDevice, "planted");
  EXPECT_FALSE(ran);
}

TEST_P(Failures, ReachAStreamThatWaits) {
  delay(stream);
  fail(stream);
  EXPECT_FERRY_ERROR((other.wait(stream.record()), other.synchronize()), kDevice, "planted");
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "planted");
}

TEST_P(Failures, ReachAStreamFromAnotherBackend) {
  const Stream worker = host().new_stream();
  delay(worker);
  fail(worker);
  EXPECT_FERRY_ERROR((stream.wait(worker.record()), stream.synchronize()), kDevice, "planted");
  EXPECT_FERRY_ERROR(worker.synchronize(), kDevice, "planted");
}

TEST_P(Failures, ReachTheReaderOfWhatWasWrittenButNotTheNextWriter) {
  const SharedTensor<int> x({8}, "x");
  {
    const auto access = x.write_only(stream);
    fail(stream);
  }
  EXPECT_FERRY_ERROR(contents(x), kDevice, "planted");
  probe.write(other, x, ramp(8));
  EXPECT_EQ(contents(x), ramp(8));
  EXPECT_FERRY_ERROR(stream.synchronize(), kDevice, "planted");
  try {
    device.synchronize();
  } catch (const Error&) {  // Ignored: the download's own stream may have failed too.
  }
}

}  // namespace
}  // namespace ferry::conformance
