// The optional abilities, each a suite that skips where it is not offered.
#include <array>
#include <atomic>
#include <thread>

#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

template <class Extension>
class Offering : public OnDevice {
 protected:
  void SetUp() override {
    if (!offered) offered = find_extension<Extension>(backend_of(stream));
    if (!offered) GTEST_SKIP() << "not offered";
  }

  Extension* offered = find_extension<Extension>(backend);
};

class Addressing : public Offering<IAddressing> {};
FERRY_FOR_EACH_DEVICE(Addressing);

TEST_P(Addressing, AddressesAreAlignedAndApart) {
  const auto first = reinterpret_cast<std::intptr_t>(offered->address(probe.allocate(1000)));
  const auto second = reinterpret_cast<std::intptr_t>(offered->address(probe.allocate(1000)));
  EXPECT_EQ(first % 64, 0);
  EXPECT_EQ(second % 64, 0);
  EXPECT_GE(std::abs(first - second), 1000);
}

class Pinning : public Offering<IPinning> {};
FERRY_FOR_EACH_DEVICE(Pinning);

TEST_P(Pinning, LeavesTheBytesAloneAndLetsThePagesGo) {
  const Bytes data = noise(1 << 20, 1);
  const native::FlatBox box(data.size());
  const std::span bytes(reinterpret_cast<std::uint8_t*>(box.data()), data.size());
  std::ranges::copy(data, bytes.begin());
  const std::shared_ptr<void> pages(box.data(), [box](void*) {});
  std::shared_ptr<void> pin = offered->pin(pages, box.size());
  EXPECT_TRUE(std::ranges::equal(bytes, data));
  bytes[7] = ~data[7];
  pin.reset();
  EXPECT_NE(bytes[7], data[7]);
  EXPECT_EQ(pages.use_count(), 1);
}

class Gates : public Offering<IGates> {};
FERRY_FOR_EACH_DEVICE(Gates);

TEST_P(Gates, HoldLaterWorkUntilTheyOpen) {
  const boost::any memory = probe.allocate(noise(64, 1));
  const HostBuffer seen = probe.buffer(Bytes(64));
  std::shared_ptr<void> gate = offered->close_gate();
  probe.download(stream, memory, seen, {{0, 0, 64}});
  const Event event = stream.record();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(event.query());
  gate.reset();
  event.synchronize();
  EXPECT_TRUE(same(seen.contents(), noise(64, 1)));
}

class HostFunctions : public Offering<IHostFunctions> {};
FERRY_FOR_EACH_DEVICE(HostFunctions);

TEST_P(HostFunctions, RunLaterAndInOrder) {
  Ints order;
  Hold hold(stream);
  for (int i = 0; i < 5; ++i) offered->enqueue([&order, i] { order.push_back(i); });
  EXPECT_FALSE(stream.record().query());
  hold.release();
  stream.synchronize();
  EXPECT_EQ(order, ramp(5));
}

class Timing : public Offering<ITiming> {};
FERRY_FOR_EACH_DEVICE(Timing);

TEST_P(Timing, CountsInSeconds) {
  const auto before = std::chrono::steady_clock::now();
  const auto start = offered->record_timed();
  start->synchronize();
  delay(stream, std::chrono::milliseconds(20));
  const auto end = offered->record_timed();
  end->synchronize();
  const std::chrono::duration<double> outside = std::chrono::steady_clock::now() - before;
  EXPECT_GT(end->seconds_since(*start), 0.015);
  EXPECT_LT(end->seconds_since(*start), outside.count() + 0.005);
}

class Compiler : public Offering<ICompiler> {};
FERRY_FOR_EACH_DEVICE(Compiler);

TEST_P(Compiler, RefusesNonsense) {
  EXPECT_FERRY_ERROR(device.compile("this is no program }"), kCompile, "");
}

class Kernels : public Offering<ICompiler> {};
FERRY_FOR_EACH_DEVICE(Kernels);

TEST_P(Kernels, RunInStreamOrderOnSlices) {
  const std::optional<Kernel> add = add_kernel(device);
  if (!add) GTEST_SKIP() << "not offered: CUDA C++ or OpenCL C";
  const auto x = tensor_of(ramp(7));
  delay(stream);
  launch(stream, *add, {2, 2}, read_write(x.slice(1, 5)), 10);
  launch(other, *add, {1, 7}, read_write(x), 100);
  EXPECT_EQ(contents(x), (Ints{100, 111, 112, 113, 114, 105, 106}));
}

/// Each test captures a copy from `first` to `second`, and then one from `second` to `third`.
class Capturing : public Offering<ICapturing> {
 protected:
  static constexpr std::size_t kSize = 1 << 20;
  const Bytes bytes = noise(kSize, 1);
  const boost::any first = probe.allocate(bytes), second = probe.allocate(noise(kSize, 2)),
                   third = probe.allocate(noise(kSize, 3));
  const Region all{0, 0, kSize};
};
FERRY_FOR_EACH_DEVICE(Capturing);

TEST_P(Capturing, KeepsTheOrderOfWorkThatIsInNoStep) {
  offered->begin_capture();
  backend.sync_out(first, backend, second, {&all, 1}, backend_of(stream));
  backend.sync_out(second, backend, third, {&all, 1}, backend_of(stream));
  const std::unique_ptr<IGraph> graph = offered->end_capture();
  ASSERT_NE(graph, nullptr);
  graph->launch(backend_of(stream));
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(third, kSize), bytes));
}

TEST_P(Capturing, RunsStepsInTheOrderThatIsAskedFor) {
  offered->begin_capture();
  EXPECT_EQ(offered->end_capture(), nullptr);
  offered->begin_capture();
  offered->begin_step({});
  backend.sync_out(first, backend, second, {&all, 1}, backend_of(stream));
  offered->begin_step(std::array<std::size_t, 1>{0});  // It has no work, and passes the order on.
  offered->begin_step(std::array<std::size_t, 1>{1});
  backend.sync_out(second, backend, third, {&all, 1}, backend_of(stream));
  const std::unique_ptr<IGraph> graph = offered->end_capture();
  ASSERT_NE(graph, nullptr);
  stream.synchronize();
  EXPECT_TRUE(same(probe.contents(third, kSize), noise(kSize, 3)));
  graph->launch(backend_of(other));
  other.synchronize();
  EXPECT_TRUE(same(probe.contents(third, kSize), bytes));
}

class Reserving : public Offering<IReserving> {};
FERRY_FOR_EACH_DEVICE(Reserving);

TEST_P(Reserving, KeepsTheAddressesWhileTheMemoryComesAndGoes) {
  auto* const addressing = find_extension<IAddressing>(backend);
  for (const std::size_t size : {256, 5 << 20}) {
    const boost::any memory = offered->reserve_memory(size);
    const void* const address = addressing ? addressing->address(memory) : nullptr;
    for (unsigned round = 0; round < 2; ++round) {
      offered->commit(memory);
      probe.upload(stream, memory, probe.buffer(noise(size, round)), {{0, 0, size}});
      stream.synchronize();
      EXPECT_TRUE(same(probe.contents(memory, size), noise(size, round)));
      EXPECT_EQ(addressing ? addressing->address(memory) : nullptr, address);
      offered->decommit(memory);
    }
  }
}

}  // namespace
}  // namespace ferry::conformance
