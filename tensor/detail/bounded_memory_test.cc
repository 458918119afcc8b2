// The process holds memory in proportion to what its tensors need.
#include <random>
#include <thread>

#include "tests/support/helpers.h"
#include "tests/support/process.h"

namespace ferry::testing {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMiB = 1 << 20;

/// Makes batches on the host for `stream` to read. Returns the most that the host's pool cached.
std::uint64_t produce(const Stream& stream, std::uint64_t bytes, bool sizes_repeat) {
  host().release_cached_memory();
  std::uint64_t most = 0;
  for (std::uint64_t made = 0, i = 0; made < bytes; ++i) {
    const SharedTensor<std::uint8_t> batch({sizes_repeat ? kMiB : kMiB / 4 + i * 40'961 % kMiB});
    batch.write_only(host()).release();
    batch.read(stream).release();
    made += batch.size_bytes();
    most = std::max(most, host().stats().cached_bytes);
  }
  return most;
}

TEST(Backlog, AProducerWaitsForASlowStream) {
  // The allowance follows the most that tensors have ever held, which other tests raise.
  expect_in_new_process([] {
    for (const bool sizes_repeat : {true, false}) {
      const Stream stream = host().new_stream();
      delay(stream, 500ms);
      EXPECT_LT(produce(stream, 1000 * kMiB, sizes_repeat), sizes_repeat ? 160 * kMiB : 300 * kMiB);
      stream.synchronize();
    }
  });
}

TEST(Backlog, DoesNotCreepUpBehindASteadyStream) {
  expect_in_new_process([] {
    const Stream stream = host().new_stream();
    for (int i = 0; i < 1500; ++i) {
      const SharedTensor<std::uint8_t> batch({kMiB});
      batch.write_only(host()).release();
      const auto in = batch.read(stream);
      stream.enqueue([] { std::this_thread::sleep_for(300us); });
      ASSERT_LT(host().stats().cached_bytes, 160 * kMiB);
    }
    stream.synchronize();
  });
}

TEST(Backlog, AProducerGoesOnIfTheStreamIsWaitingForIt) {
  expect_in_new_process([] {
    const Stream stream = host().new_stream();
    const Hold hold(stream);
    EXPECT_GT(produce(stream, 160 * kMiB, true), 150 * kMiB);
  });
}

TEST(Slabs, ScalarsThatLiveLongDoNotKeepTheirNeighboursMemory) {
  const std::int64_t before = heap_bytes();
  if (before == 0) GTEST_SKIP() << "a sanitizer has replaced the heap";
  std::vector<native::FlatBox> kept;
  std::mt19937 random;
  for (int step = 0; step < 2000; ++step) {
    std::vector<native::FlatBox> scratch;
    const std::size_t size = 1 + random() % (16 << 10);
    std::generate_n(std::back_inserter(scratch), 32, [&] { return native::FlatBox(size); });
    std::generate_n(std::back_inserter(scratch), 300, [] { return native::FlatBox(4); });
    kept.push_back(scratch[32 + random() % 300]);
  }
  EXPECT_LT(heap_bytes() - before, 2 * kMiB);
}

TEST(Slabs, TensorsThatLiveLongLeaveNoGapsInTheHeap) {
  if (heap_extent() == 0) GTEST_SKIP() << "a sanitizer has replaced the heap";
  expect_in_new_process([] {
    std::vector<SharedTensor<int>> kept;
    for (int step = 0; step < 2000; ++step) {
      std::array scratch{tensor_of(Ints(1024)), tensor_of(Ints(20'000))};
      kept.push_back(tensor_of(Ints(1)));
      scratch = {};
      host().release_cached_memory();
    }
    EXPECT_LT(heap_extent(), 16 * kMiB);
  });
}

TEST(Slabs, PiecesAreAlignedAndApart) {
  std::vector<native::FlatBox> boxes;
  std::mt19937 random;
  for (int step = 0; step < 5000; ++step) {
    if (step % 3 == 2) boxes.erase(boxes.begin() + static_cast<long>(random() % boxes.size()));
    boxes.emplace_back(random() % (17 << 10) >> random() % 10);
  }
  std::ranges::sort(boxes, {}, &native::FlatBox::data);
  for (std::size_t i = 1; i < boxes.size(); ++i) {
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(boxes[i].data()) % native::FlatBox::kAlignment, 0);
    ASSERT_LE(boxes[i - 1].data() + boxes[i - 1].size(), boxes[i].data());
  }
}

TEST(DefaultStream, AFailedOneGoesWithItsLastUser) {
  const Device device = sim::new_device({.max_delay = {}});
  const auto fail_once = [&] {
    device.default_stream().enqueue([] { throw std::runtime_error("planted"); });
    EXPECT_FERRY_ERROR(device.synchronize(), kDevice, "planted");
  };
  const auto x = tensor_of(ramp(4));
  const Stream first = device;
  auto guard = x.read(device);
  fail_once();
  fail_once();
  EXPECT_FERRY_ERROR(first.synchronize(), kDevice, "planted");
  guard.release();

  const std::int64_t before = heap_bytes();
  if (before == 0) GTEST_SKIP() << "a sanitizer has replaced the heap";
  for (int i = 0; i < 2000; ++i) fail_once();
  EXPECT_LT(heap_bytes() - before, kMiB / 4);
}

}  // namespace
}  // namespace ferry::testing
