#include <thread>

#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using sim::Call;

const int* brief_tensor(const Stream& stream, std::size_t count) {
  const SharedTensor<int> x({count});
  const auto access = x.write_only(stream);
  return access.data();
}

TEST(Pool, ReusesABlockOnItsOwnStreamWithNoCall) {
  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  const Hold hold(stream);
  const int* first = brief_tensor(stream, 1000);
  const std::uint64_t calls = sim::calls(device);
  EXPECT_EQ(brief_tensor(stream, 1000), first);
  EXPECT_EQ(sim::calls(device), calls);
}

TEST(Pool, PrefersFreshMemoryToABusyBlockUntilThatIsIdle) {
  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  const Stream other = device.new_stream();
  Hold hold(stream);
  const int* busy = brief_tensor(stream, 1000);
  const SharedTensor<int> kept({1000});
  fill_on(other, kept, 1);
  other.synchronize();
  EXPECT_EQ(sim::calls(device, Call::kAllocate), 2);
  hold.release();
  stream.synchronize();
  EXPECT_EQ(brief_tensor(other, 1000), busy);
}

TEST(Pool, NeverHandsABusyBlockToAnotherStreamWithoutAWait) {
  const Device device = sim::new_device({.memory_bytes = 4096});
  const Stream stream = device.new_stream();
  const Stream other = device.new_stream();
  Hold hold(stream);
  fill_on(stream, SharedTensor<int>({1024}), 1);
  const SharedTensor<int> y({1024});
  fill_on(other, y, 2);
  const Event written = other.record();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(written.query());
  hold.release();
  device.synchronize();
  EXPECT_EQ(contents(y), Ints(1024, 2));
}

TEST(Pool, DoesNotPassOnTheFailureOfABlocksLastUser) {
  const Device device = sim::new_device({.memory_bytes = 4096});
  const Stream stream = device.new_stream();
  delay(stream);
  stream.enqueue([] { throw std::runtime_error("planted"); });
  brief_tensor(stream, 1024);
  const SharedTensor<int> y({1024});
  fill_on(device.new_stream(), y, 2);
  EXPECT_EQ(contents(y), Ints(1024, 2));
}

TEST(Pool, GivesCachedBlocksBackBeforeItReportsOutOfMemory) {
  const Device device = sim::new_device({.memory_bytes = 8192});
  const Stream stream = device.new_stream();
  delay(stream);
  brief_tensor(stream, 512);
  brief_tensor(stream, 1024);
  EXPECT_EQ(device.stats().cached_bytes, 6144);
  const SharedTensor<int> all({2048});
  fill_on(stream, all, 1);
  EXPECT_EQ(device.stats().cached_bytes, 0);
  EXPECT_EQ(device.stats().allocated_bytes, 8192);
  const auto held = all.read(stream);
  EXPECT_FERRY_ERROR(brief_tensor(stream, 1), kOutOfMemory, "8192 held by tensors");
}

TEST(Pool, CountsAndReleases) {
  const Device device = sim::new_device();
  brief_tensor(device, 1024);
  EXPECT_EQ(device.stats().allocated_bytes, 0);
  EXPECT_EQ(device.stats().peak_bytes, 4096);
  device.release_cached_memory();
  EXPECT_EQ(device.stats().cached_bytes, 0);
}

TEST(Pool, StaysBoundedWhenSizesNeverRepeat) {
  host().release_cached_memory();
  for (std::size_t i = 0; i < 300; ++i) brief_tensor(host(), (1 << 20) + i * 4096);
  EXPECT_LT(host().stats().cached_bytes, std::size_t{300} << 20);
}

}  // namespace
}  // namespace ferry::testing
