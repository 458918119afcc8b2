#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

void fail(const Stream& stream) {
  stream.enqueue([] { throw std::runtime_error("planted"); });
}

TEST(Stream, TheHostsDefaultIsTheCallingThreadAndItsOthersAreWorkers) {
  std::thread::id ran_on;
  const auto note = [&] { ran_on = std::this_thread::get_id(); };
  const Stream caller = host();
  caller.enqueue(note);
  EXPECT_EQ(ran_on, std::this_thread::get_id());
  EXPECT_TRUE(caller.record().query());
  EXPECT_THROW(fail(caller), std::runtime_error);
  EXPECT_NO_THROW(caller.synchronize());

  const Stream worker = host().new_stream();
  worker.enqueue(note);
  caller.wait(worker.record());
  EXPECT_NE(ran_on, std::this_thread::get_id());
}

TEST(Attached, EachStreamAndDeviceHasOneOfEachTypeUntilItGoes) {
  std::vector<std::weak_ptr<int>> made;
  const auto make = [&] {
    const auto value = std::make_shared<int>(made.size());
    made.emplace_back(value);
    return value;
  };
  {
    const Device device = make_device(std::make_shared<FakeDevice>(FakeOptions()));
    std::optional<Stream> stream = device.new_stream();
    EXPECT_EQ(stream->attached<int>(make), 0);
    EXPECT_EQ(device.attached<int>(make), 1);
    EXPECT_EQ(device.default_stream().attached<int>(make), 2);
    EXPECT_EQ(stream->attached<long>([] { return std::make_unique<long>(7); }), 7);
    EXPECT_EQ(Stream(*stream).attached<int>(make), 0);
    stream.reset();
    EXPECT_TRUE(made[0].expired());
    EXPECT_EQ(device.attached<int>(make), 1);
    EXPECT_EQ(device.default_stream().attached<int>(make), 2);
  }
  EXPECT_TRUE(made[1].expired() && made[2].expired());
}

TEST(Attached, AFailureKeepsNothingAndRacingThreadsGetOneObject) {
  const Stream stream = host().new_stream();
  EXPECT_THROW(stream.attached<int>([]() -> std::unique_ptr<int> { throw std::range_error(""); }),
               std::range_error);
  EXPECT_FERRY_ERROR(stream.attached<int>([] { return nullptr; }), kInvalidArgument,
                     "made nothing");
  int* inner = nullptr;
  const int& outer = stream.attached<int>([&] {
    std::thread([&] {
      inner = &stream.attached<int>([] { return std::make_unique<int>(1); });
    }).join();
    return std::make_unique<int>(2);
  });
  EXPECT_EQ(&outer, inner);
  EXPECT_EQ(outer, 1);
}

TEST(Stream, AnEventIgnoresLaterWorkHoweverManyThereAre) {
  const Stream stream = host().new_stream();
  Hold first(stream);
  const Event event = stream.record();
  const Hold second(stream);
  for (int i = 0; i < 1000; ++i) stream.record();
  EXPECT_FALSE(event.query());
  first.release();
  event.synchronize();
  EXPECT_TRUE(event.query());
}

TEST(Stream, WaitingAcrossBackendsDoesNotBlockTheCaller) {
  for (const auto kind : {FakeOptions::Streams::kGates, FakeOptions::Streams::kHostFunctions}) {
    const Stream worker = host().new_stream();
    const Stream stream = fake_device({.streams = kind}).new_stream();
    Hold hold(worker);
    stream.wait(worker.record());
    const Event event = stream.record();
    EXPECT_FALSE(event.query());
    hold.release();
    event.synchronize();
  }
}

TEST(Stream, KeepsTheCodeOfAnErrorThatAFunctionThrows) {
  const Stream stream = host().new_stream();
  stream.enqueue([] { throw Error(ErrorCode::kIo, "planted"); });
  EXPECT_FERRY_ERROR(stream.synchronize(), kIo, "planted");
}

TEST(Stream, AFunctionCannotWaitForItsOwnStream) {
  const Stream stream = host().new_stream();
  stream.enqueue([&] { stream.synchronize(); });
  EXPECT_FERRY_ERROR(stream.synchronize(), kAccessConflict, "its own stream");
}

TEST(Stream, RefusesToRecordOnceItsFailureHasBeenThrown) {
  const Stream stream = host().new_stream();
  fail(stream);
  EXPECT_FERRY_ERROR(stream.record().synchronize(), kDevice, "planted");
  EXPECT_FERRY_ERROR(stream.record(), kDevice, "planted");
  std::future<void> future = when_done(stream);
  EXPECT_FERRY_ERROR(future.get(), kDevice, "planted");
}

TEST(Stream, RefusesAnEmptyFunction) {
  EXPECT_FERRY_ERROR(host().new_stream().enqueue(nullptr), kInvalidArgument, "empty");
}

TEST(Device, ReportsADeadStreamsFailureOnce) {
  const Device device = sim::new_device();
  fail(device.new_stream());
  for (int i = 0; i < 50; ++i) device.new_stream().synchronize();
  EXPECT_FERRY_ERROR(device.synchronize(), kDevice, "planted");
  EXPECT_NO_THROW(device.synchronize());
}

TEST(Device, ReplacesAFailedDefaultStreamOnlyOnceItIsReported) {
  const Device device = sim::new_device();
  const Stream first = device;
  fail(first);
  EXPECT_EQ(device.default_stream(), first);
  EXPECT_FERRY_ERROR(first.synchronize(), kDevice, "planted");
  EXPECT_NO_THROW(device.default_stream().synchronize());
}

TEST(Device, CanLoseItsLastHandleOnItsOwnStream) {
  const auto backend =
      std::make_shared<FakeDevice>(FakeOptions{.streams = FakeOptions::Streams::kHostFunctions});
  std::promise<void> dropped;
  {
    const Stream stream = make_device(backend).new_stream();
    stream.enqueue([stream, go = dropped.get_future().share()] { go.wait(); });
  }
  EXPECT_GT(backend.use_count(), 1);
  dropped.set_value();
  while (backend.use_count() > 1) std::this_thread::yield();
}

TEST(Device, CachesModulesByContentAndOptions) {
  const auto backend = std::make_shared<FakeDevice>(FakeOptions{});
  const Device device = make_device(backend);
  EXPECT_EQ(device.compile("one").kernel("add"), device.compile("one").kernel("add"));
  EXPECT_NE(device.compile("one"), device.compile("two"));
  EXPECT_NE(device.compile("one", {"a", "b"}), device.compile("one", {"ab"}));
  EXPECT_EQ(backend->compilations, 4);
  EXPECT_FERRY_ERROR(host().compile("one"), kUnsupported, "native:0");
}

}  // namespace
}  // namespace ferry::testing
