// Tensors and events between every ordered pair of devices.
#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

using Pair = std::pair<std::string, std::string>;

/// Every ordered pair of the chosen devices and `sim:0`. The simulated device is added so that even
/// a lone device is tested against a backend that it does not know.
std::vector<Pair> pairs() {
  std::vector<std::string> names = chosen_devices();
  if (std::ranges::find(names, "sim:0") == names.end()) names.emplace_back("sim:0");
  std::vector<Pair> all;
  for (const std::string& from : names) {
    for (const std::string& to : names) {
      if (from != to) all.emplace_back(from, to);
    }
  }
  return all;
}

class Routes : public ::testing::TestWithParam<Pair> {
 protected:
  const Device from = open(GetParam().first);
  const Device to = open(GetParam().second);
  const Stream producer = from.new_stream();
  const Stream consumer = to.new_stream();
  Probe on_source{from};
  Probe on_target{to};
};
INSTANTIATE_TEST_SUITE_P(, Routes, ::testing::ValuesIn(pairs()), [](const auto& pair) {
  return DeviceLabel::of(pair.param.first + "_to_" + pair.param.second);
});

TEST_P(Routes, CarryOnlyTheStaleBytes) {
  const SharedTensor<int> x({1001});
  const Meter meter(to);
  delay(producer, std::chrono::milliseconds(3));
  on_source.write(producer, x, ramp(1001));
  EXPECT_EQ(on_target.read_now(consumer, x), ramp(1001));

  Ints expected = ramp(1001);
  for (const int at : {1, 500, 1000})
    on_source.write(producer, x.slice(at, at + 1), {expected[at] = -at});
  EXPECT_EQ(on_target.read_now(consumer, x), expected);
  EXPECT_EQ(meter.bytes_in(), 4 * (1001 + 3));
}

TEST_P(Routes, CarryALargeTensorWhole) {
  static const Ints values = ramp((9 << 18) + 3);
  const SharedTensor<int> x({values.size()});
  on_source.write(producer, x, values);
  EXPECT_TRUE(on_target.read_now(consumer, x) == values);
}

TEST_P(Routes, AWriteWaitsForTheCopyThatReadsIt) {
  const SharedTensor<int> x({100});
  on_source.write(producer, x, ramp(100));
  delay(consumer, std::chrono::milliseconds(5));
  const HostBuffer seen = on_target.read(consumer, x);
  on_source.write(producer, x, Ints(100, -1));
  EXPECT_EQ(on_target.read_now(consumer, x), Ints(100, -1));
  EXPECT_EQ(seen.ints(), ramp(100));
}

TEST_P(Routes, DoNotBlockTheCaller) {
  if (!can_be_held(producer) || !can_be_held(consumer)) {
    GTEST_SKIP() << "not offered: host functions or gates";
  }
  const SharedTensor<int> x({100'000});
  // Do the transfer once beforehand, because a driver may wait for all its streams when it first
  // allocates something.
  on_source.write(producer, x, Ints(x.size()));
  on_target.read_now(consumer, x);
  on_source.write(producer, x, ramp(x.size()));
  std::optional<Access<int>> writing = x.read_write(producer);
  Hold hold(producer);
  writing.reset();
  touch(x, consumer);
  EXPECT_FALSE(consumer.record().query());
  hold.release();
  EXPECT_TRUE(on_target.read_now(consumer, x) == ramp(x.size()));
}

}  // namespace
}  // namespace ferry::conformance
