// How the core moves bytes to a device that wants pinned memory.
#include <random>

#include "tests/support/fake_backend.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

class PinningDevice : public FakeDevice {
 public:
  PinningDevice() : FakeDevice({.pins = true}) {}

  const void* pin_domain() const override { return domain; }
  std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t bytes) override {
    if (bytes > 2 << 20) sizes.push_back(bytes);  // Not the staging buffers.
    return refuses ? nullptr : pages;
  }

  static inline std::array<char, 100> domains;
  static inline int made = 0;
  const char* domain = &domains.at(made++);
  std::vector<std::size_t> sizes;
  bool refuses = false;
};

class Engine : public ::testing::Test {
 protected:
  static constexpr std::size_t kCount = (5 << 18) + 3;
  static constexpr std::size_t kPages = (5 << 20) + 4096;

  Engine() { host().release_cached_memory(); }

  const std::shared_ptr<PinningDevice> backend = std::make_shared<PinningDevice>();
  const Device device = make_device(backend);
  const Stream stream = device.new_stream();
};

TEST_F(Engine, PinsOnlyWhatTravelsAgain) {
  const auto x = tensor_of(ramp(kCount));
  const SharedTensor<int> y({kCount});
  add_on(stream, x, 1);
  fill_on(stream, y, 3);
  EXPECT_TRUE(contents(y) == Ints(kCount, 3));
  EXPECT_TRUE(backend->sizes.empty());
  EXPECT_TRUE(contents(x) == ramp(kCount, 1));
  EXPECT_EQ(backend->sizes, std::vector{kPages});
}

TEST_F(Engine, PinsRatherThanBlock) {
  const Stream worker = host().new_stream();
  const SharedTensor<int> x({kCount});
  Hold hold(worker);
  fill_on(worker, x, 3);
  add_on(stream, x, 1);
  x.prefetch(host());
  hold.release();
  EXPECT_TRUE(contents(x) == Ints(kCount, 4));
}

TEST_F(Engine, WorksWhenPinningFails) {
  backend->refuses = true;
  const Stream worker = host().new_stream();
  const auto x = tensor_of(ramp(kCount));
  for (int i = 0; i < 3; ++i) {
    delay(worker, std::chrono::milliseconds(2));
    add_on(worker, x, 1);
    add_on(stream, x, 1);
  }
  EXPECT_TRUE(contents(x) == ramp(kCount, 6));
  EXPECT_EQ(backend->sizes.size(), 1);
}

TEST_F(Engine, PinsNoMoreThanTheLimit) {
  const ScopedVariable limit("FERRY_PINNED_LIMIT", "1M");
  expect_in_new_process([&] {
    const auto x = tensor_of(ramp(kCount));
    for (int i = 0; i < 6; ++i) add_on(i % 2 == 0 ? stream : host(), x, 1);
    EXPECT_TRUE(contents(x) == ramp(kCount, 6));
    EXPECT_TRUE(backend->sizes.empty());
  });
}

TEST_F(Engine, StagesFragmentsAndLeavesTheGapsAlone) {
  const SharedTensor<char> x({3 << 20});
  std::vector<char> expected(x.size(), 1);
  const auto fill = [&](const Stream& on, std::size_t at, std::size_t size, char value) {
    const auto out = x.slice(at, at + size).write_only(on);
    on.enqueue([data = out.data(), size, value] { std::fill_n(data, size, value); });
    std::fill_n(&expected[at], size, value);
  };
  fill(stream, 0, x.size(), 1);
  for (std::size_t at = 7; at + 9001 < x.size(); at += 20011) fill(host(), at, 1 + at % 9001, 2);
  stream.synchronize();
  touch(x, stream);
  x.drop(host());
  host().release_cached_memory();
  for (std::size_t at = 5; at + 9001 < x.size(); at += 30011) fill(host(), at, 1 + at % 9001, 3);
  EXPECT_TRUE(contents(x) == expected);
  EXPECT_TRUE(backend->sizes.empty());
}

TEST(Fragments, TensOfThousandsStayExact) {
  const Device device = sim::new_device({.max_delay = {}});
  constexpr int kCount = 30'000;
  const auto x = tensor_of(ramp(kCount));
  std::vector<bool> on_device(kCount);
  std::minstd_rand random;
  for (int i = 0; i < 2 * kCount; ++i) {
    const std::size_t at = random() % kCount;
    const auto row = x.slice(at, at + 1);
    ASSERT_EQ(row.is_current(device), on_device[at]) << i;
    on_device[at] = random() % 2 == 0;
    row.write_only(on_device[at] ? device : host()).release();
  }
  touch(x, device);
  EXPECT_EQ(device.stats().bytes_in, sizeof(int) * std::ranges::count(on_device, false));
}

TEST(Fragments, TheirUploadKeepsTheReadersOfTheGaps) {
  const Device device = sim::new_device({.max_delay = {}});
  const Stream reader = device.new_stream();
  const Stream writer = device.new_stream();
  const auto x = tensor_of(ramp(200));
  touch(x, writer);
  writer.synchronize();
  for (int at = 0; at < 200; at += 2) assign(x.slice(at, at + 1), {-1});

  const auto gap = x.slice(101, 102);
  int seen = 0;
  delay(reader, std::chrono::milliseconds(50));
  {
    const auto in = gap.read(reader);
    reader.enqueue([&seen, data = in.data()] { seen = *data; });
  }
  touch(x, writer);
  fill_on(writer, gap, 7);
  reader.synchronize();
  EXPECT_EQ(seen, 101);
}

TEST(SmallDownload, UsesTheWritersStreamUnlessThatHasOtherWork) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "under AddressSanitizer, small tensors share no pinned slab";
#endif
  const Device device = sim::new_device({.pins = true});
  const Stream stream = device.new_stream();
  const SharedTensor<int> x({4});
  fill_on(stream, x, 1);
  x.read(host()).release();
  const std::uint64_t streams = sim::calls(device, sim::Call::kCreateStream);
  EXPECT_EQ(streams, 2);  // With the default stream.

  fill_on(stream, x, 2);
  const Hold hold(stream);
  EXPECT_EQ(contents(x), Ints(4, 2));
}

TEST(SmallDownload, WaitsForTheReadersOfTheBytesThatItOverwrites) {
  const Stream writer = sim::new_device({.max_delay = {}, .pins = true}).new_stream();
  const Stream reader = host().new_stream();
  const auto x = tensor_of(Ints(4, 1));
  // These round trips pin the host's copy, and give the writer more events than the reader has.
  for (int round = 1; round <= 4; ++round) {
    fill_on(writer, x, round);
    touch(x, host());
  }
  int seen = 0;
  delay(reader, std::chrono::milliseconds(50));
  {
    const auto in = x.read(reader);
    reader.enqueue([&seen, data = in.data()] { seen = *data; });
  }
  fill_on(writer, x, 7);
  EXPECT_EQ(contents(x), Ints(4, 7));
  reader.synchronize();
  EXPECT_EQ(seen, 4);
}

}  // namespace
}  // namespace ferry::testing
