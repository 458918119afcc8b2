#include "examples/heat/plate.h"

#include <random>

#include "tests/support/helpers.h"

namespace heat {
namespace {

using namespace ferry::testing;

std::vector<float> noise(std::size_t size) {
  std::minstd_rand random(1);
  std::vector<float> values(size);
  for (float& value : values) value = std::uniform_real_distribution<float>()(random);
  return values;
}

/// Runs five steps and checks the values. Returns what arrived in each step after the first.
std::vector<std::uint64_t> run(int height, int width, const std::vector<ferry::Device>& devices,
                               int rows) {
  std::vector<float> expected = noise(height * width);
  Plate plate(tensor_of(expected).reshaped({height, width}), devices, rows,
              std::ssize(devices) / rows);
  std::vector<std::uint64_t> arrived;
  for (int step = 0; step < 5; ++step) {
    const std::uint64_t before = plate.bytes_arrived();
    plate.step();
    if (step > 0) arrived.push_back(plate.bytes_arrived() - before);
    const std::vector<float> old = expected;
    for (int i = 1; i < height - 1; ++i) {
      for (int at = i * width + 1; at < (i + 1) * width - 1; ++at)
        expected[at] = (old[at - width] + old[at + width] + old[at - 1] + old[at + 1]) / 4;
    }
  }
  const std::vector<float> got = contents(plate.grid());
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], expected[i], 1e-6) << i;
  return arrived;
}

TEST(Plate, MovesOnlyTheHalosBetweenAnyDevices) {
  std::vector<ferry::Device> devices;
  for (const std::string& name : first_device_of_each_backend())
    devices.push_back(ferry::open(name));
  while (devices.size() < 6) devices.push_back(ferry::sim::new_device());
  // Each of the three cuts has a line of inner cells on either side.
  const std::uint64_t halos = sizeof(float) * 2 * (51 + 2 * 35);
  EXPECT_EQ(run(37, 53, devices, 2), std::vector(4, halos));
  std::ranges::reverse(devices);
  EXPECT_EQ(run(53, 37, devices, 3), std::vector(4, halos));
}

TEST(Plate, MovesNothingBetweenStreamsOfOneDevice) {
  EXPECT_EQ(run(37, 53, std::vector(4, ferry::sim::new_device()), 2),
            std::vector<std::uint64_t>(4));
}

TEST(Plate, TakesTurnsWhereTheBlocksDoNotAllFit) {
  const ferry::Device device = ferry::sim::new_device();
  device.set_memory_budget(sizeof(float) * 301 * 403 / 2);
  EXPECT_GT(run(301, 403, std::vector(9, device), 3)[0], sizeof(float) * 301 * 403 / 2);
}

TEST(Plate, TakesFewerCellsThanBlocks) {
  const std::vector devices{ferry::open("sim:0"), ferry::open("sim:1"), ferry::host()};
  EXPECT_EQ(run(3, 3, devices, 3), std::vector<std::uint64_t>(4));
  EXPECT_EQ(run(2, 9, devices, 1), std::vector<std::uint64_t>(4));
}

}  // namespace
}  // namespace heat
