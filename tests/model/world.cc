#include "tests/model/world.h"

namespace ferry::model {

World::World(const std::vector<Device>& others) : devices{host()} {
  devices.insert(devices.end(), others.begin(), others.end());
  require(devices.size() <= kMostDevices, "the model has room for ", kMostDevices - 1,
          " devices besides the host");
  for (const Device& device : devices) kernels.push_back(compile_kernels(device));
  for (std::size_t i = 0; i < devices.size(); ++i) {
    places.push_back({devices[i], i, kernels[i]});
    places.push_back({devices[i].new_stream(), i, kernels[i]});
  }
}

}  // namespace ferry::model
