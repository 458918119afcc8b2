// The contract for memory and copies.
#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

class Memory : public OnDevice {};
FERRY_FOR_EACH_DEVICE(Memory);

TEST_P(Memory, AllocationsDoNotOverlap) {
  std::vector<boost::any> memories;
  memories.reserve(6);
  for (unsigned i = 0; i < 6; ++i) memories.push_back(probe.allocate(noise(1000, i)));
  for (unsigned i = 0; i < 6; ++i)
    EXPECT_TRUE(same(probe.contents(memories[i], 1000), noise(1000, i)));
}

TEST_P(Memory, ZeroBytesCanBeAllocated) { EXPECT_FALSE(backend.alloc_memory(0).empty()); }

TEST_P(Memory, AHandlesCopiesShareTheBytes) {
  const boost::any memory = probe.allocate(noise(100, 1));
  probe.upload(stream, boost::any(memory), probe.buffer(noise(100, 2)), {{0, 0, 100}});
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(memory, 100), noise(100, 2)));
}

TEST_P(Memory, TooMuchIsOutOfMemoryAndHarmless) {
  EXPECT_FERRY_ERROR(backend.alloc_memory(std::size_t{1} << 60), kOutOfMemory, "");
  EXPECT_TRUE(same(probe.contents(probe.allocate(noise(64, 1)), 64), noise(64, 1)));
}

class Copies : public OnDevice {
 protected:
  static Bytes after(Bytes target, const Bytes& source, const std::vector<Region>& regions) {
    for (const Region& region : regions) {
      std::copy_n(source.data() + region.source_offset, region.size,
                  target.data() + region.target_offset);
    }
    return target;
  }

  /// Copies the regions up, down and within the device, and compares every byte of each target.
  void check(std::size_t size, const std::vector<Region>& regions) {
    const Bytes source = noise(size, 1);
    const Bytes guard = noise(size, 2);
    const Bytes expected = after(guard, source, regions);
    const boost::any on_device = probe.allocate(source);
    const boost::any up = probe.allocate(guard);
    const boost::any within = probe.allocate(guard);
    const HostBuffer down = probe.buffer(guard);
    probe.upload(stream, up, probe.buffer(source), regions);
    probe.download(stream, on_device, down, regions);
    const SyncResult local =
        backend.sync_out(on_device, backend, within, regions, backend_of(stream));
    stream.synchronize();
    EXPECT_TRUE(same(probe.contents(up, size), expected)) << "from the host";
    EXPECT_TRUE(same(down.contents(), expected)) << "to the host";
    EXPECT_TRUE(
        same(probe.contents(within, size), local == SyncResult::kEnqueued ? expected : guard))
        << "within the device";
  }
};
FERRY_FOR_EACH_DEVICE(Copies);

TEST_P(Copies, MoveEveryByteOfOddSizes) {
  for (const std::size_t size : {1, 3, 63, 255, 4097, 65537, (3 << 20) + 5}) {
    SCOPED_TRACE(size);
    check(size, {{0, 0, size}});
  }
}

TEST_P(Copies, HonourTheSourceOffset) { check(5000, {{1237, 0, 3001}}); }

TEST_P(Copies, HonourTheTargetOffset) { check(5000, {{0, 1237, 3001}}); }

TEST_P(Copies, StopAtTheEndOfARegion) {
  for (const std::size_t size : {1, 7, 64, 1001}) check(2048, {{0, 0, size}});
}

TEST_P(Copies, MoveEveryRegionOfAList) { check(300, {{0, 0, 10}, {100, 100, 1}, {283, 283, 17}}); }

TEST_P(Copies, TakeManyRegionsInAnyOrder) {
  std::vector<Region> regions;
  regions.reserve(500);
  for (std::size_t i = 0; i < 500; ++i)
    regions.push_back({i * 101 + i % 7, (499 - i) * 101 + i % 3, 1 + i % 89});
  check(51000, regions);
}

TEST_P(Copies, AcceptZeroBytes) {
  check(16, {});
  check(16, {{0, 0, 0}, {16, 16, 0}, {3, 5, 2}});
}

TEST_P(Copies, DoNotKeepTheCallersRegionList) {
  const boost::any memory = probe.allocate(noise(64, 1));
  const HostBuffer source = probe.buffer(noise(64, 2));
  std::vector<Region> regions{{0, 0, 64}};
  delay(stream);
  probe.upload(stream, memory, source, regions);
  regions[0].size = 0;
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(memory, 64), noise(64, 2)));
}

TEST_P(Copies, WorkWithUnpinnedHostMemory) {
  const Bytes data = noise(100001, 1);
  const native::FlatBox source(data.size());
  const native::FlatBox target(data.size());
  const boost::any memory = probe.allocate(data.size());
  delay(stream);
  stream.enqueue([&] { std::ranges::copy(data, reinterpret_cast<std::uint8_t*>(source.data())); });
  probe.upload(stream, memory, {source}, {{0, 0, data.size()}});
  probe.download(stream, memory, {target}, {{0, 0, data.size()}});
  stream.synchronize();
  const auto* result = reinterpret_cast<const std::uint8_t*>(target.data());
  EXPECT_TRUE(same({result, result + data.size()}, data));
}

TEST_P(Copies, WorkWithHostMemoryThatIsPinnedInParts) {
  const Bytes data = noise(4 * Probe::kPart, 1);
  std::vector<Region> regions;
  for (std::size_t at = 0; at < data.size(); at += 8192) regions.push_back({at, at, 8192});
  for (const std::vector<std::size_t>& pinned : {std::vector<std::size_t>{0, 1, 3}, {1, 2}}) {
    const HostBuffer source = probe.buffer(data, pinned);
    const HostBuffer target = probe.buffer(Bytes(data.size()), pinned);
    const boost::any memory = probe.allocate(data.size());
    // The second time, the bytes are written late, so a copy that reads them early is caught.
    for (const Bytes& expected : {data, noise(data.size(), 2)}) {
      probe.upload(stream, memory, source, regions);
      probe.download(stream, memory, target, regions);
      stream.synchronize();
      EXPECT_TRUE(same(target.contents(), expected));
      delay(stream);
      stream.enqueue(
          [source] { std::ranges::copy(noise(source.bytes.size(), 2), source.bytes.begin()); });
    }
  }
}

TEST_P(Copies, RefuseARegionOutOfBounds) {
  const boost::any memory = probe.allocate(noise(64, 1));
  const HostBuffer buffer = probe.buffer(noise(128, 2));
  EXPECT_FERRY_ERROR(probe.upload(stream, memory, buffer, {{0, 1, 64}}), kInvalidArgument, "");
  EXPECT_FERRY_ERROR(probe.download(stream, memory, buffer, {{64, 0, 1}}), kInvalidArgument, "");
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(memory, 64), noise(64, 1)));
}

TEST_P(Copies, AnswerNoRouteToAStranger) {
  struct Stranger : IDevice {
    Hardware hardware() const override { return {"stranger"}; }
    boost::any alloc_memory(std::size_t bytes) override { return bytes; }
    std::unique_ptr<IStream> create_stream() override { return nullptr; }
    SyncResult sync_in(const boost::any&, IDevice&, const boost::any&, std::span<const Region>,
                       IStream&) override {
      return SyncResult::kNoRoute;
    }
    SyncResult sync_out(const boost::any&, IDevice&, const boost::any&, std::span<const Region>,
                        IStream&) override {
      return SyncResult::kNoRoute;
    }
  } stranger;
  const boost::any ours = probe.allocate(8);
  const boost::any theirs = stranger.alloc_memory(8);
  EXPECT_EQ(backend.sync_in(ours, stranger, theirs, {}, backend_of(stream)), SyncResult::kNoRoute);
  EXPECT_EQ(backend.sync_out(ours, stranger, theirs, {}, backend_of(stream)), SyncResult::kNoRoute);
}

}  // namespace
}  // namespace ferry::conformance
