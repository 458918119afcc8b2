// Spreads heat through a grid that is cut into blocks, on any mix of devices. It shows views and a
// portable kernel: each block reads its neighbours' edges, and Ferry moves just those cells, so
// plate.cc has no exchange code.
#include <iostream>

#include "examples/common/npy_input.h"
#include "examples/heat/picture.h"
#include "examples/heat/plate.h"
#include "examples/heat/program.h"
#include "ferry/interop/files.h"

namespace {

constexpr char kUsage[] =
    R"(usage: heat [--input U.npy] [--steps 1000] [--devices A,B,...] [--grid RxC]
            [--output V.npy] [--picture OUT.png]

Each step sets every inner cell of a 2-D grid to the mean of its four neighbours; the edge stays.
U.npy holds finite numbers of any real type, which become float32. Without it, heat makes a plate.
The grid is cut into R x C blocks, one for each listed device, row by row. A device may be listed
more than once. By default the blocks are strips, and the device is the best one present.
)";

int run(const cli::Flags& flags) {
  const heat::Settings settings = heat::settings_of(flags);
  std::vector<ferry::Device> devices;
  devices.reserve(settings.devices.size());
  for (const std::string& name : settings.devices) devices.push_back(ferry::open(name));
  heat::Plate plate(
      flags.has("input") ? input::load_floats(flags.path("input")) : heat::make_grid(512, 512),
      devices, settings.rows, settings.columns);
  std::cout << "grid: " << plate.grid().shape() << " in " << settings.rows << " x "
            << settings.columns << " blocks on";
  for (const ferry::Device& device : devices) std::cout << ' ' << device.name();
  std::cout << '\n' << std::flush;

  heat::run_and_report(settings.steps, {[&] { plate.step(); }, [&] { return plate.record(); },
                                        [&] { return plate.bytes_arrived(); }});
  if (flags.has("output")) ferry::save_npy(flags.path("output"), plate.grid());
  if (flags.has("picture")) heat::save_picture(flags.path("picture"), plate.grid());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, {"input", "steps", "devices", "grid", "output", "picture"}},
                  run);
}
