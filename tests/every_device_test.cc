#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

TEST(EveryDevice, ChangesOneTensorInTurn) {
  std::vector<Device> devices;
  for (const BackendInfo& backend : backends()) {
    for (const Hardware& hardware : backend.hardware)
      devices.push_back(open(hardware.device_name()));
  }
  constexpr int kCount = 3 << 20;
  const auto x = tensor_of(ramp(kCount + 1, -1)).slice(1, kCount + 1);
  for (int round = 0; round < 3; ++round) {
    for (const Device& device : devices) {
      if (const std::optional<Kernel> add = add_kernel(device)) {
        launch(device, *add, {kCount / 128, 128}, read_write(x), 1);
      } else {
        add_on(device, x, 1);
      }
      if (round == 0) RecordProperty(DeviceLabel::of(device.name()), device.hardware().name);
    }
  }
  EXPECT_TRUE(contents(x) == ramp(kCount, 3 * static_cast<int>(devices.size())));
}

}  // namespace
}  // namespace ferry::testing
