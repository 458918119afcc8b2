// Sources and routes.
#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

TEST(Fetch, GathersFromSeveralSourcesInOneCallEach) {
  const Device a = sim::new_device();
  const Device b = sim::new_device();
  const auto x = tensor_of(Ints(6));
  for (const int at : {0, 3}) {
    fill_on(a, x.slice(at, at + 1), 1);
    fill_on(b, x.slice(at + 1, at + 2), 2);
  }
  EXPECT_EQ(contents(x), (Ints{1, 2, 0, 1, 2, 0}));
  for (const Device& source : {a, b}) {
    EXPECT_EQ(source.stats().bytes_out, 8);
    EXPECT_EQ(source.stats().transfers_out, 1);
  }
}

TEST(Fetch, DetoursThroughTheHostWithoutBlockingAndCopiesNothingBack) {
  const Device a = sim::new_device();
  const Device b = sim::new_device();
  const SharedTensor<int> x({100});
  Hold hold(a);
  fill_on(a, x, 7);
  touch(x, b);
  touch(x, a);
  EXPECT_TRUE(x.is_current(host()));
  EXPECT_EQ(a.stats().bytes_in, 0);
  add_on(b, x, 1);
  hold.release();
  EXPECT_EQ(contents(x), Ints(100, 8));
  EXPECT_EQ(a.stats().bytes_out, 400);
}

TEST(Fetch, ADetoursChunksShareOneEventOnTheReadersStream) {
  const auto events_for = [](int chunks) {
    const Device b = sim::new_device();
    const SharedTensor<int> x({chunks << 20});
    fill_on(sim::new_device(), x, 7);
    touch(x, b);
    EXPECT_EQ(b.stats().transfers_in, chunks);
    const std::uint64_t events = sim::calls(b, sim::Call::kRecord);
    add_on(b, x, 1);
    EXPECT_EQ(contents(x), Ints(chunks << 20, 8));
    return events;
  };
  EXPECT_EQ(events_for(4), events_for(1));
}

TEST(Fetch, PrefersAPeerToTheHostAndTheHostToADetour) {
  const Device peer = fake_device({.reaches_peers = true});
  const Device far = sim::new_device();
  const auto x = tensor_of(ramp(10));
  touch(x, far);
  touch(x.slice(0, 4), peer);
  const Meter from_host(host());
  touch(x, fake_device());
  EXPECT_EQ(peer.stats().bytes_out, 16);
  EXPECT_EQ(from_host.bytes_out(), 24);
  EXPECT_EQ(far.stats().bytes_out, 0);
}

TEST(Fetch, RemembersThatThereIsNoRoute) {
  const auto backend = std::make_shared<FakeDevice>(FakeOptions{.reaches_host = false});
  const Device island = make_device(backend);
  const auto x = tensor_of(ramp(4), "x");
  for (int i = 0; i < 3; ++i)
    EXPECT_FERRY_ERROR(x.read(island), kNoMemorySyncRoute, "native:0 to fake:0");
  EXPECT_EQ(backend->refusals, 1);
  EXPECT_EQ(contents(x), ramp(4));
}

TEST(Fetch, AHostReadWaitsForItsWriterAlone) {
  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  const Stream slow = device.new_stream();
  const SharedTensor<int> x({4});
  const Hold hold(slow);
  fill_on(slow, x.slice(0, 2), 1);
  x.slice(0, 2).prefetch(host());
  fill_on(stream, x.slice(2, 4), 2);
  EXPECT_EQ(contents(x.slice(2, 4)), Ints(2, 2));
}

TEST(Fetch, StorageSeenCrossingStreamsDoesNotWaitForLaterWork) {
  const Stream stream = sim::new_device().new_stream();
  const SharedTensor<int> x({4});
  const auto produce = [&] {
    fill_on(stream, x, 0);
    for (int i = 0; i < 100; ++i) add_on(stream, x, 1);
  };
  produce();
  EXPECT_EQ(contents(x), Ints(4, 100));
  produce();
  const Hold later_work(stream);
  EXPECT_EQ(contents(x), Ints(4, 100));
}

TEST(Fetch, TheHostsCopyCanBeDroppedToADevice) {
  const Device device = sim::new_device();
  const auto x = tensor_of(ramp(4));
  touch(x.slice(0, 1), device);
  x.drop(host());
  EXPECT_FALSE(x.is_current(host()));
  EXPECT_EQ(contents(x), ramp(4));
}

}  // namespace
}  // namespace ferry::testing
