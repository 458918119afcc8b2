// Graphs on a backend: with `ICapturing` and `IReserving` if it has them, and otherwise the core's.
#include "tests/conformance/fixture.h"
#include "tests/conformance/portable.h"
#include "tests/support/views.h"

namespace ferry::conformance {
namespace {

FERRY_KERNEL(twice_plus, (In(int, 1, x), Out(int, 1, y), Value(int, amount)), (i),
             { y(i) = 2 * x(i) + amount; });

Ints twice_plus_of(Ints values, int amount) {
  for (int& value : values) value = 2 * value + amount;
  return values;
}

using Graphs = OnDevice;
FERRY_FOR_EACH_DEVICE(Graphs);

TEST_P(Graphs, RunNothingUntilLaunchedAndThenFollowTheirTensors) {
  const auto x = tensor_of(ramp(1000)), y = tensor_of(Ints(1000, 7));
  const Graph graph = Graph::capture(stream, [&] {
    const SharedTensor<int> between(x.shape());
    parallel_for(stream, x.shape(), twice_plus, x, between, 1);
    y.copy_from(stream, between);
  });
  EXPECT_TRUE(contents(y) == Ints(1000, 7));
  EXPECT_EQ(meter.bytes_in(), 0);
  std::vector<SharedTensor<int>> squatters;
  for (int round = 0; round < 6; ++round) {
    const Ints values = ramp(1000, 10 * round);
    round % 2 == 0 ? assign(x, values) : probe.write(other, x, values);
    graph.launch(round % 3 == 0 ? other : stream);
    ASSERT_TRUE(contents(y) == twice_plus_of(values, 1)) << round;
    if (device.is_host() || round < 3) continue;
    // Another tensor takes the memory that they had.
    for (const SharedTensor<int>& tensor : {x, y}) tensor.drop(device);
    touch(squatters.emplace_back(tensor_of(ramp(1000))), stream);
  }
  for (const SharedTensor<int>& squatter : squatters)
    EXPECT_TRUE(probe.read_now(stream, squatter) == ramp(1000));
}

TEST_P(Graphs, TakeKernelsOnSlicesAndCopiesOfViews) {
  const std::optional<Kernel> add = add_kernel(device);
  const auto x = counting({40, 64});
  const SharedTensor<int> turned({64, 40});
  const Graph graph = Graph::capture(stream, [&] {
    if (add) launch(stream, *add, {1, 32}, read_write(x.reshaped({80, 32}).slice(3, 4)), 100);
    turned.copy_from(stream, x.permute({1, 0}));
  });
  Ints expected = ramp(x.size());
  for (int round = 0; round < 3; ++round) {
    graph.launch(stream);
    for (int i = 96; add && i < 128; ++i) expected[i] += 100;
    ASSERT_TRUE(contents(turned.permute({1, 0})) == expected) << round;
    if (!device.is_host()) x.drop(device);
  }
}

TEST_P(Graphs, BringATensorThatIsCopiedToItself) {
  const auto x = tensor_of(ramp(8)), y = tensor_of(Ints(8));
  const Graph alone = Graph::capture(stream, [&] { x.copy_from(stream, x); });
  const Graph among_others = Graph::capture(stream, [&] {
    y.slice(0, 4).copy_from(stream, x.slice(0, 4));
    x.copy_from(stream, x);
    y.slice(4, 8).copy_from(stream, x.slice(4, 8));
  });
  for (const Graph& graph : {alone, alone, alone, among_others, among_others, among_others}) {
    x.read_write(host()).release();
    graph.launch(stream);
    EXPECT_TRUE(x.is_current(device));
    EXPECT_EQ(x.is_current(host()), device.is_host());
    EXPECT_EQ(contents(x), ramp(8));
  }
  EXPECT_EQ(contents(y), ramp(8));
}

TEST_P(Graphs, RunFunctionsInTheirTurnAtEachLaunch) {
  const auto x = tensor_of(ramp(8)), y = tensor_of(ramp(8));
  Ints order;
  const Graph graph = Graph::capture(stream, [&] {
    stream.enqueue([&] { order.push_back(1); });
    parallel_for(stream, x.shape(), twice_plus, x, y, 0);
    stream.enqueue([&] { order.push_back(2); });
  });
  stream.synchronize();
  EXPECT_TRUE(order.empty());
  for (int i = 0; i < 2; ++i) {
    graph.launch(stream);
    stream.synchronize();
  }
  EXPECT_EQ(order, (Ints{1, 2, 1, 2}));
}

TEST_P(Graphs, StreamWhatDoesNotFitTheBudget) {
  if (device.is_host()) GTEST_SKIP() << "not offered: the host is where evicted bytes go";
  constexpr int kCount = 50'000, kTensors = 12;
  const std::uint64_t before = device.memory_budget();
  device.set_memory_budget(sizeof(int) * kCount * 13 / 2);
  std::vector<SharedTensor<int>> all;
  all.reserve(kTensors);
  for (int i = 0; i < kTensors; ++i) all.push_back(tensor_of(ramp(kCount, i)));
  const Graph graph = Graph::capture(stream, [&] {
    for (const SharedTensor<int>& x : all) parallel_for(stream, x.shape(), twice_plus, x, x, 1);
  });
  for (int round = 0; round < 3; ++round) {
    graph.launch(stream);
    EXPECT_LE(device.stats().allocated_bytes, device.memory_budget());
  }
  for (int i = 0; i < kTensors; ++i)
    EXPECT_TRUE(contents(all[i]) ==
                twice_plus_of(twice_plus_of(twice_plus_of(ramp(kCount, i), 1), 1), 1));
  device.set_memory_budget(before);
}

}  // namespace
}  // namespace ferry::conformance
