// The hot path's promises, and the bounds on bookkeeping.
#include <random>
#include <thread>

#include "tests/support/count_allocations.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

TEST(HotPath, MakesNoBackendCallAndNoAllocation) {
  const Device device = sim::new_device();
  const Stream stream = device.new_stream();
  const auto x = tensor_of(ramp(64));
  const auto y = tensor_of(ramp(64));
  const auto round = [&] {
    touch(x, stream);
    touch(x.slice(3, 9), stream);
    const auto both =
        acquire(stream, read(x), read_write(y.slice(0, 32)), write_only(y.slice(32, 64)));
  };
  round();
  round();
  const std::uint64_t calls = sim::calls(device);
  const std::uint64_t before = allocations();
  for (int i = 0; i < 100; ++i) round();
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(sim::calls(device), calls);
}

TEST(HotPath, StreamsThatOnlyReadRecordNoEvents) {
  const Device device = sim::new_device();
  const std::array streams{device.new_stream(), device.new_stream()};
  const auto x = tensor_of(ramp(64));
  for (const Stream& stream : streams) touch(x, stream);
  const std::uint64_t calls = sim::calls(device);
  for (int i = 0; i < 100; ++i) touch(x, streams[i % 2]);
  EXPECT_EQ(sim::calls(device), calls);
}

/// How much more the process holds after 5000 further steps than after the first 1000.
std::int64_t growth(const Device& device, const std::function<void(int)>& step) {
  std::int64_t before = 0;
  for (int i = 0; i < 6000; ++i) {
    if (i == 1000) before = live_heap_bytes();
    step(i);
    // Only so that the queues stay short. The core is not told.
    if (i % 20 == 19) std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  device.synchronize();
  return live_heap_bytes() - before;
}

class Bookkeeping : public ::testing::Test {
 protected:
  static constexpr std::int64_t kNoise = 64 << 10;
  const Device device = sim::new_device({.max_delay = {}});
  const SharedTensor<int> x = tensor_of(ramp(1 << 16));
};

TEST_F(Bookkeeping, DoesNotGrowWithTheStreamsSeen) {
  EXPECT_LT(growth(device, [&](int) { touch(x, device.new_stream()); }), kNoise);
}

TEST_F(Bookkeeping, DoesNotGrowWithAChainAcrossStreams) {
  const std::array streams{device.new_stream(), device.new_stream()};
  EXPECT_LT(growth(device, [&](int i) { const auto access = x.read_write(streams[i % 2]); }),
            kNoise);
}

TEST_F(Bookkeeping, DoesNotGrowWithTheSlicesSeen) {
  const Stream stream = device.new_stream();
  std::minstd_rand random;
  touch(x, stream);
  const auto step = [&](int) {
    const auto at = static_cast<std::int64_t>(random() % 65000);
    touch(x.slice(at, at + 3), stream);
    stream.record();
  };
  EXPECT_LT(growth(device, step), kNoise);
}

}  // namespace
}  // namespace ferry::testing
