// Which of the host's pages get pinned, and what the backend is then asked to copy.
#include <map>
#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/views.h"

namespace ferry::testing {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

/// As CUDA does, it refuses a region that runs over the edge of a pin.
class StrictDevice : public FakeDevice {
 public:
  explicit StrictDevice(bool pins = true) : FakeDevice({.pins = pins}) {}

  const void* pin_domain() const override { return domain_; }
  std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t bytes) override {
    const std::lock_guard lock(mutex_);
    const auto pin = std::make_shared<std::shared_ptr<void>>(pages);
    pins_[static_cast<const std::byte*>(pages.get())] = {bytes, pin};
    // The contract lets it put off unpinning memory that it can keep alive.
    if (puts_off_unpinning && pages.use_count() != 0) put_off.push_back(pin);
    return pin;
  }

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    if (before_next_copy) std::exchange(before_next_copy, {})();
    const bool down = target.type() == typeid(native::FlatBox);
    const std::byte* const host = bytes_of(down ? target : source).data();
    for (const Region& region : regions) {
      const std::byte* const start = host + (down ? region.target_offset : region.source_offset);
      for (StrictDevice* const device : {this, shares_driver_with}) {
        const std::size_t pinned = device->pinned_in(start, region.size, true);
        EXPECT_TRUE(pinned == 0 || pinned == region.size);
      }
    }
    return FakeDevice::sync_out(source, other, target, regions, stream);
  }

  /// By all pins, or by the one that has the most of them.
  std::size_t pinned_in(const void* start, std::size_t size, bool by_one = false) {
    const auto* const begin = static_cast<const std::byte*>(start);
    std::ptrdiff_t total = 0;
    const std::lock_guard lock(mutex_);
    for (const auto& [at, pin] : pins_) {
      const std::ptrdiff_t common = std::min(at + pin.first, begin + size) - std::max(at, begin);
      if (common > 0 && !pin.second.expired())
        total = by_one ? std::max(total, common) : total + common;
    }
    return total;
  }

  StrictDevice* shares_driver_with = this;
  std::function<void()> before_next_copy;
  bool puts_off_unpinning = false;
  std::vector<std::shared_ptr<void>> put_off;

 private:
  static inline std::array<char, 100> domains_;
  static inline int made_ = 0;
  const char* domain_ = &domains_.at(made_++);
  std::mutex mutex_;
  std::map<const std::byte*, std::pair<std::size_t, std::weak_ptr<void>>> pins_;
};

class Chunks : public ::testing::Test {
 protected:
  Chunks() { host().release_cached_memory(); }

  std::size_t pinned(const SharedTensor<int>& tensor) {
    const auto access = tensor.read(host());
    return backend->pinned_in(access.data(), tensor.size_bytes());
  }
  void bounce(const TensorView<int>& view, int times) {
    for (int i = 0; i < times; ++i) {
      view.read_write(stream).release();
      view.read_write(host()).release();
    }
  }

  const std::shared_ptr<StrictDevice> backend = std::make_shared<StrictDevice>();
  const Device device = make_device(backend);
  const Stream stream = device.new_stream();
};

TEST_F(Chunks, ARowPinsOnlyItsOwn) {
  const auto x = counting({4096, 1000});
  bounce(x.slice(2000, 2001), 8);
  add_on(stream, x.slice(4000, 4001), 0);
  x.slice(4000, 4001).prefetch(host());
  EXPECT_LE(pinned(x), 4 * kMiB);
  EXPECT_GT(pinned(x), 2 * kMiB);

  // Later transfers are cut at the edges of those pins, even within a row.
  bounce(x.block({{1, 4095}, {1, 999}}), 2);
  bounce(x, 1);
  EXPECT_EQ(pinned(x), x.size_bytes());
  EXPECT_TRUE(contents(x) == ramp(x.size()));
}

TEST_F(Chunks, AreCutForTheOtherBackendsOfADriverToo) {
  const auto x = counting({4096, 1000});
  bounce(x.slice(1000, 2000), 2);
  for (const bool pins : {false, true}) {
    const auto other = std::make_shared<StrictDevice>(pins);
    other->shares_driver_with = backend.get();
    const Device second = make_device(other);
    for (int i = 0; i < 3; ++i) {
      x.read_write(second).release();
      x.read_write(host()).release();
    }
  }
  EXPECT_TRUE(contents(x) == ramp(x.size()));
}

TEST_F(Chunks, ASmallDownloadSurvivesAPinThatIsMadeMeanwhile) {
  const auto x = counting({2 * kMiB});
  const auto astride = x.slice(kMiB / 2 - 25, kMiB / 2 + 25);
  fill_on(stream, astride, 7);
  backend->before_next_copy = [&] { std::thread([&] { bounce(x.slice(0, kMiB / 4), 3); }).join(); };
  EXPECT_EQ(contents(astride), Ints(50, 7));
  EXPECT_EQ(pinned(x), 2 * kMiB);
}

TEST_F(Chunks, AnotherBackendPutsNoEdgeInsideAPin) {
  const auto x = counting({4096, 1000});
  bounce(x.slice(0, 3000), 2);
  const std::size_t stretch = pinned(x);
  const auto other = std::make_shared<StrictDevice>();
  const Device second = make_device(other);
  for (int i = 0; i < 3; ++i) {
    x.slice(600, 1000).read_write(second).release();
    x.slice(600, 1000).read_write(host()).release();
  }
  const auto access = x.read(host());
  EXPECT_EQ(other->pinned_in(access.data(), x.size_bytes(), true), stretch);
}

TEST_F(Chunks, AColumnNeitherPinsNorBlocksUntilItKeepsTravelling) {
  const auto x = counting({4096, 1000});
  const TensorView<int> column = x.block({{0, 4096}, {5, 6}});
  const Stream worker = host().new_stream();
  Hold hold(worker);
  add_on(worker, column, 1);
  add_on(stream, column, 1);
  column.prefetch(host());
  hold.release();
  EXPECT_EQ(contents(column).back(), 4095 * 1000 + 5 + 2);
  EXPECT_EQ(pinned(x), 0);
  bounce(column, 3);
  EXPECT_EQ(pinned(x), x.size_bytes());
}

TEST_F(Chunks, AFirstSweepByTilesPinsNothing) {
  const auto x = counting({2048, 1024});
  for (int i = 0; i < 4; ++i) touch(x.block({{0, 2048}, {256 * i, 256 * i + 256}}), stream);
  EXPECT_EQ(pinned(x), 0);
}

TEST_F(Chunks, BorrowedMemoryIsPinnedOnlyIfAllowed) {
  Ints mine = ramp(kMiB);
  bounce(borrow(std::span(mine)), 3);
  EXPECT_EQ(backend->pinned_in(mine.data(), 4 * kMiB), 0);
  {
    const auto x = borrow(std::span(mine), Pinning::kAllowed);
    bounce(x, 2);
    EXPECT_EQ(pinned(x), x.size_bytes());
  }
  EXPECT_EQ(mine, ramp(kMiB));
}

TEST_F(Chunks, BorrowedMemoryIsUnpinnedByTheTimeItsLastHandleHasGone) {
  Ints mine = ramp(kMiB);
  {
    const auto x = borrow(std::span(mine), Pinning::kAllowed);
    backend->puts_off_unpinning = true;
    for (int i = 0; i < 2; ++i) touch(x, stream), x.write_only(host()).release();
    EXPECT_EQ(pinned(x), x.size_bytes());
  }
  EXPECT_EQ(backend->pinned_in(mine.data(), 4 * kMiB), 0);
}

TEST_F(Chunks, AnOwnerLastsAsLongAsThePins) {
  auto mine = std::make_shared<Ints>(ramp(kMiB));
  const std::weak_ptr<Ints> watch = mine;
  backend->puts_off_unpinning = true;
  External memory{mine->data(), DType::kInt32, {kMiB}};
  memory.pinnable = std::as_bytes(std::span(*mine));
  memory.owner = std::move(mine);
  bounce(wrap_memory(host(), std::move(memory)).as<int>(), 2);
  EXPECT_FALSE(watch.expired());
  backend->put_off.clear();
  EXPECT_TRUE(watch.expired());
}

TEST_F(Chunks, OfTwoArraysInOnePageOnlyTheFirstIsPinned) {
  struct alignas(4096) Arrays {
    std::array<int, 1500> first, second;
  };
  const auto arrays = std::make_unique<Arrays>();
  const auto first = borrow(std::span(arrays->first), Pinning::kAllowed);
  const auto second = borrow(std::span(arrays->second), Pinning::kAllowed);
  bounce(first, 3);
  bounce(second, 3);
  EXPECT_EQ(backend->pinned_in(arrays.get(), sizeof(Arrays)), 8192);
}

TEST_F(Chunks, TensorsInOneAllocationShareItsPins) {
  Ints mine = ramp(2 * kMiB);
  const auto part = [&](std::int64_t begin, std::int64_t end, std::size_t allowed) {
    External memory{&mine[begin], DType::kInt32, {end - begin}};
    memory.pinnable = std::as_bytes(std::span(mine).first(allowed));
    return wrap_memory(host(), memory).as<int>();
  };
  const std::array parts{part(0, kMiB + 1, mine.size()), part(kMiB + 1, 2 * kMiB, mine.size())};
  for (const auto& each : parts) bounce(each, 2);
  EXPECT_EQ(backend->pinned_in(mine.data(), 8 * kMiB), 8 * kMiB);
  EXPECT_EQ(mine, ramp(2 * kMiB));
  EXPECT_FERRY_ERROR(part(0, 100, 99), kInvalidArgument, "pinnable");
}

}  // namespace
}  // namespace ferry::testing
