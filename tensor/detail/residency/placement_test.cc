// How much memory an access gets, and that many of anything cost no more each than a few.
#include <barrier>
#include <thread>
#include <utility>

#include "tests/support/fake_backend.h"
#include "tests/support/views.h"

namespace ferry::testing {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

Device quick_device(std::size_t memory = std::size_t{16} << 30) {
  return sim::new_device({.max_delay = {}, .memory_bytes = memory});
}

SharedTensor<char> written(const Shape& shape) {
  SharedTensor<char> tensor(shape);
  tensor.write_only(host()).release();
  return tensor;
}

TEST(Placement, TilesDealtInTurnStopMoving) {
  for (const Shape& tile : {Shape{1, 1024}, Shape{2, 256}, Shape{64, 16}, Shape{256, 4}}) {
    const std::array devices{quick_device(), quick_device(), quick_device()};
    for (const Device& device : devices) device.set_memory_budget(96 << 10);
    const auto x = written({256, 1024});
    for (int sweep = 0; sweep < 2; ++sweep) {
      const Meter meter(host());
      int turn = 0;
      for (std::int64_t i = 0; i < 256; i += tile[0]) {
        for (std::int64_t j = 0; j < 1024; j += tile[1])
          x.block({{i, i + tile[0]}, {j, j + tile[1]}}).read_write(devices[turn++ % 3]).release();
      }
      EXPECT_EQ(meter.bytes_out(), sweep == 0 ? x.size() : 0) << tile;
    }
  }
}

TEST(Placement, BoxesThatOverlapStopMovingIfTheirBytesFit) {
  const Device device = quick_device();
  device.set_memory_budget(80 << 10);
  const auto x = written({512, 512});
  for (int sweep = 0; sweep < 3; ++sweep) {
    const Meter meter(device);
    for (int i = 0; i < 256; i += 16) x.block({{i, i + 16}, {0, 256}}).read_write(device).release();
    for (int i = 0; i < 256; i += 16) x.block({{0, 256}, {i, i + 16}}).read_write(device).release();
    EXPECT_EQ(meter.bytes_in() == 0, sweep != 0);
  }
}

TEST(Placement, AWindowThatSlidesUploadsEachByteOnce) {
  const Device device = quick_device();
  device.set_memory_budget(256 << 10);
  const auto x = written({2048, 512});
  for (int i = 0; i + 128 <= 2048; i += 16) x.slice(i, i + 128).read_write(device).release();
  EXPECT_EQ(device.stats().bytes_in, x.size());
  EXPECT_LE(device.stats().bytes_out, x.size());
}

/// Writes one more token of each layer at each step, and reads all the layer's tokens so far.
void append_and_read(const SharedTensor<int>& cache, const Stream& stream, std::int64_t tokens) {
  const std::int64_t heads = cache.shape()[1];
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t layer = 0; layer < cache.shape()[0]; ++layer) {
      add_on(stream, cache.block({{layer, layer + 1}, {0, heads}, {token, token + 1}}), 1);
      touch(cache.block({{layer, layer + 1}, {0, heads}, {0, token + 1}}), stream);
    }
  }
}

TEST(Placement, ATensorThatFitsStopsGettingWindowsThatKeepChanging) {
  const Device device = quick_device();
  const auto cache = counting({4, 3, 600, 5});
  device.set_memory_budget(cache.size_bytes() / 20 * 21);
  append_and_read(cache, device.default_stream(), 600);
  EXPECT_LT(device.stats().bytes_in, cache.size_bytes() * 5 / 4);
  EXPECT_LT(sim::calls(device, sim::Call::kAllocate), 50);
  EXPECT_TRUE(contents(cache) == ramp(cache.size(), 1));
}

TEST(Placement, WindowsLeaveRoomForATemporary) {
  for (const bool slides : {true, false}) {
    const Device device = quick_device();
    device.set_memory_budget(4400 << 10);
    const auto x = written({1024, 4096});
    for (std::int64_t i = 0; i < 400; ++i) {
      const auto part =
          (slides ? x.block({{i, i + 64}}) : x.block({{0, 1024}, {0, 5 * i + 5}})).read(device);
      EXPECT_NO_THROW(SharedTensor<char>({kMiB / 2}).write_only(device).release());
    }
    EXPECT_LE(device.stats().bytes_in, x.size());
  }
}

TEST(Placement, AWindowThatKeepsGrowingGetsRoomAhead) {
  for (const std::int64_t heads : {1, 3}) {
    const Device device = quick_device();
    const auto cache = counting({2, heads, 4000, 67});
    device.set_memory_budget(cache.size_bytes() / 2);
    append_and_read(cache, device.default_stream(), 1000);
    EXPECT_EQ(device.stats().bytes_in, cache.size_bytes() / 4);
    EXPECT_LT(sim::calls(device, sim::Call::kAllocate), 150);
    Ints expected = ramp(cache.size());
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += i / 67 % 4000 < 1000;
    EXPECT_TRUE(contents(cache) == expected);
  }
}

TEST(Placement, AWindowThatEndsWithinAnElementDoesNotSetTheWidthOfAMergedOne) {
  for (std::int64_t width = 400; width < 404; ++width) {
    const Device device = quick_device();
    device.set_memory_budget(2 * kMiB);
    const auto x = counting({1024, 1024});
    for (std::int64_t i = width - 4; i <= width; ++i) touch(x.block({{0, 1}, {0, i}}), device);
    touch(x.block({{0, 16}, {0, width}}), device);
    add_on(device.default_stream(), x.block({{0, 17}, {0, width}}), 1);
    Ints expected = ramp(17 << 10);
    for (std::int64_t i = 0; i < std::ssize(expected); ++i) expected[i] += i % 1024 < width;
    EXPECT_TRUE(contents(x.slice(0, 17)) == expected) << width;
  }
}

TEST(Placement, SmallAccessesDoNotHoldTheirTensors) {
  for (const bool by_budget : {true, false}) {
    const Device device = by_budget ? quick_device() : quick_device(8 * kMiB);
    if (by_budget) device.set_memory_budget(8 * kMiB);
    std::vector<Access<const char>> held;
    for (const std::int64_t rows : {7 << 10, 1 << 10, 512, 512, 512, 512, 512, 512}) {
      const auto x = written({rows, 1024});
      held.push_back(x.slice(0, 1).read(device));
      held.push_back(x.block({{0, rows}, {9, 10}}).read(device));
    }
    EXPECT_NO_THROW(touch(written({6 * kMiB}), device));
  }
}

TEST(Placement, AGuardOnHalfLeavesRoomForAll) {
  const Device device = quick_device();
  device.set_memory_budget(5 * kMiB);
  const auto x = written({4 * kMiB});
  const auto half = x.slice(0, 2 * kMiB).read(device);
  EXPECT_NO_THROW(touch(x, device));
}

TEST(Placement, ThreadsThatWantTheSameCopyShareTheRoomForIt) {
  const Device device = quick_device();
  device.set_memory_budget(4096);
  const std::array tensors{written({4096}), written({4096})};
  std::barrier together(2);
  const auto read_in_turn = [&] {
    for (int i = 0; i < 1000; ++i) {
      together.arrive_and_wait();
      EXPECT_NO_THROW(touch(tensors[i % 2], device));
    }
  };
  const std::jthread other(read_in_turn);
  read_in_turn();
}

TEST(Placement, AGlanceAtALargeTensorTakesLittleOnEitherSide) {
  const Device device = quick_device();
  const SharedTensor<char> x({8192, 4096});
  const TensorView<char> column = x.block({{0, 8192}, {7, 8}});
  const std::uint64_t before = host().stats().allocated_bytes;
  column.write_only(device).release();
  touch(column, host());
  EXPECT_EQ(device.stats().allocated_bytes, 8192);
  EXPECT_EQ(host().stats().allocated_bytes - before, 8192);
}

TEST(Placement, WindowsGiveWayToACopyThatHoldsThem) {
  const Device device = quick_device();
  device.set_memory_budget(40 << 10);
  const auto x = counting({64, 64});
  for (int i = 0; i < 8; ++i) add_on(device, x.block({{0, 64}, {8 * i, 8 * i + 8}}), 1);
  device.synchronize();
  add_on(device, x, 1);
  EXPECT_EQ(device.stats().allocated_bytes, x.size_bytes());
  EXPECT_EQ(device.stats().bytes_in, x.size_bytes());
  EXPECT_EQ(device.stats().bytes_out, 0);
  EXPECT_EQ(contents(x), ramp(x.size(), 2));
}

/// Calls `before_next_copy`, once, when it is about to enqueue a copy within its own memory.
class InterruptedDevice : public FakeDevice {
 public:
  InterruptedDevice() : FakeDevice({.streams = FakeOptions::Streams::kHostFunctions}) {}

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    if (&other == this && !regions.empty() && before_next_copy)
      std::exchange(before_next_copy, nullptr)();
    return FakeDevice::sync_out(source, other, target, regions, stream);
  }

  std::function<void()> before_next_copy;
};

TEST(Placement, AWindowThatGivesWayDoesNotOverwriteAnotherThreadsWrite) {
  const auto backend = std::make_shared<InterruptedDevice>();
  const Device device = make_device(backend);
  const auto x = counting({64, 64});
  const auto first = x.slice(0, 8), second = x.slice(8, 16);
  device.set_memory_budget(40 << 10);
  for (const auto& window : {first, second}) touch(window, device);
  device.synchronize();
  device.set_memory_budget(UINT64_MAX);

  // The next access gets a whole copy. While the first window moves into that copy, another thread
  // writes the second window's elements there, and keeps its guard open.
  std::barrier together(2);
  std::jthread writer;
  backend->before_next_copy = [&] {
    writer = std::jthread([&] {
      const Stream stream = device.new_stream();
      const auto out = second.write_only(stream);
      stream.enqueue([data = out.data(), n = out.size()] { std::fill_n(data, n, -7); });
      stream.synchronize();
      together.arrive_and_wait();
      together.arrive_and_wait();
    });
    together.arrive_and_wait();
  };
  touch(x.slice(32, 33), device);
  ASSERT_TRUE(writer.joinable());
  together.arrive_and_wait();
  writer.join();
  device.synchronize();
  EXPECT_EQ(contents(first), ramp(first.size()));
  EXPECT_EQ(contents(second), Ints(second.size(), -7));
}

TEST(Placement, ASweepOfMixedSizesAllocatesNothingOnceItIsGoing) {
  const Device device = quick_device();
  std::vector<SharedTensor<char>> all;
  std::uint64_t total = 0;
  for (int layer = 0; layer < 16; ++layer) {
    for (const std::int64_t size : {768 << 10, 2304, 256 << 10, 768, 1 << 20, 3072, 1 << 20, 768})
      total += all.emplace_back(written({size})).size();
  }
  device.set_memory_budget(total / 2);
  for (int sweep = 0; sweep < 6; ++sweep) {
    const Meter meter(device);
    const std::uint64_t allocations = sim::calls(device, sim::Call::kAllocate);
    for (const auto& each : all) touch(each, device);
    if (sweep < 3) continue;
    EXPECT_EQ(sim::calls(device, sim::Call::kAllocate), allocations);
    EXPECT_LE(meter.bytes_in(), total / 8 * 5);
  }
}

// At these sizes, anything quadratic would run for minutes.
class Many : public ::testing::TestWithParam<bool> {
 protected:
  static constexpr std::int64_t kCount = 40'000;

  /// `size` rows or columns.
  TensorView<char> part(std::int64_t at, std::int64_t size = 1) const {
    return GetParam() ? x.block({{0, 256}, {at, at + size}}) : x.block({{at, at + size}});
  }

  const Device device = quick_device();
  const SharedTensor<char> x = written(GetParam() ? Shape{256, kCount} : Shape{kCount, 256});
};
INSTANTIATE_TEST_SUITE_P(, Many, ::testing::Bool());

TEST_P(Many, OpenGuards) {
  std::vector<Access<char>> guards;
  guards.reserve(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) guards.push_back(part(i).read_write(host()));
  EXPECT_FERRY_ERROR(part(kCount / 2, 2).read(host()), kAccessConflict, "this thread");
  guards.clear();
  std::vector<Access<const char>> readers;
  readers.reserve(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) readers.push_back(part(0, 1 + i).read(host()));
  EXPECT_FERRY_ERROR(part(0).discard(), kAccessConflict, "reads");
}

TEST_P(Many, OperandsThatOverlap) {
  std::vector<AnyRequest> requests;
  requests.reserve(kCount / 2);
  for (std::int64_t i = 0; i < kCount / 2; ++i)
    requests.push_back(i % 2 == 0 ? AnyRequest(read(part(i, 2))) : read_write(part(i, 3)));
  device.set_memory_budget(x.size() * 3 / 4);
  part(0, kCount / 2 + 2).prefetch(device);
  const auto accesses = acquire_all(device, requests);
  EXPECT_EQ(accesses.back().data() - accesses.front().data(),
            (kCount / 2 - 1) * (GetParam() ? 1 : 256));
}

TEST_P(Many, ResidentsOfWhichHalfAreHeld) {
  constexpr std::int64_t kFit = kCount / 4;
  device.set_memory_budget(kFit * 256);
  std::vector<Access<char>> held;
  for (std::int64_t i = 0; i < 2 * kFit; ++i) {
    auto access = part(i).write_only(device);
    if (i >= kFit / 2 && i < kFit - 1) held.push_back(std::move(access));
  }
  held.clear();
  touch(x, host());
  EXPECT_EQ(device.stats().bytes_out, 2 * kFit * 256);
}

}  // namespace
}  // namespace ferry::testing
