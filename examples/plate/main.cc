// Spreads heat through a grid that is cut into blocks, on any mix of devices.
#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <regex>
#include <stdexcept>

#include "examples/clustering/points_file.h"
#include "examples/plate/picture.h"
#include "examples/plate/plate.h"
#include "ferry/interop/files.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] =
    R"(usage: heat [--input U.npy] [--steps 1000] [--devices A,B,...] [--grid RxC]
            [--output V.npy] [--picture OUT.png]

Each step sets every inner cell of a 2-D grid to the mean of its four neighbours; the edge stays.
U.npy holds finite numbers of any real type, which become float32. Without it, heat makes a plate.
The grid is cut into R x C blocks, one for each listed device, row by row. A device may be listed
more than once. By default the blocks are strips, and the device is the best one present.
)";

using Clock = std::chrono::steady_clock;

struct Cut {
  std::vector<ferry::Device> devices;
  std::int64_t rows = 0;
  std::int64_t columns = 1;
};

Cut cut_of(const cli::Flags& flags) {
  std::vector<std::string> names;
  boost::split(names, flags.text("devices", "auto"), boost::is_any_of(","));
  Cut cut{{}, std::ssize(names)};
  if (flags.has("grid")) {
    const std::string grid = flags.text("grid");
    std::smatch parts;
    if (!std::regex_match(grid, parts, std::regex("([1-9][0-9]{0,2})[xX]([1-9][0-9]{0,2})")))
      throw std::invalid_argument("--grid needs two numbers from 1 to 999, such as 2x3, not '" +
                                  grid + "'");
    cut.rows = std::stoi(parts[1]);
    cut.columns = std::stoi(parts[2]);
    if (!flags.has("devices")) names.resize(cut.rows * cut.columns, "auto");
    if (cut.rows * cut.columns != std::ssize(names)) {
      throw std::invalid_argument("--grid " + grid + " has " +
                                  std::to_string(cut.rows * cut.columns) +
                                  " blocks, and --devices lists " + std::to_string(names.size()));
    }
  }
  for (const std::string& name : names) cut.devices.push_back(ferry::open(name));
  return cut;
}

void wait_for(const std::vector<ferry::Event>& events) {
  for (const ferry::Event& event : events) event.synchronize();
}

/// Runs steps [first, steps). It keeps one batch enqueued beyond the one that it waits for, so the
/// devices never idle, and a long run does not queue up without limit.
void run_steps(heat::Plate& plate, std::int64_t first, std::int64_t steps) {
  constexpr std::int64_t kBatch = 8;
  constexpr std::chrono::milliseconds kBetweenReports{500};
  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  bool has_shown = false;
  auto next_report = Clock::now() + kBetweenReports;
  std::vector<ferry::Event> earlier;
  for (std::int64_t done = first; done < steps; done += kBatch) {
    for (std::int64_t i = 0; i < std::min(kBatch, steps - done); ++i) plate.step();
    wait_for(std::exchange(earlier, plate.record()));
    if (!shows_progress || Clock::now() < next_report) continue;
    std::cerr << "\rstep " << done << " of " << steps << std::flush;
    has_shown = true;
    next_report = Clock::now() + kBetweenReports;
  }
  wait_for(earlier);
  if (has_shown) std::cerr << "\r\033[K" << std::flush;
}

/// A mistake in a path should not cost a long run.
void check_folder(const cli::Flags& flags, const std::string& flag) {
  if (!flags.has(flag)) return;
  const std::filesystem::path folder = std::filesystem::absolute(flags.path(flag)).parent_path();
  if (!std::filesystem::is_directory(folder))
    throw std::runtime_error("--" + flag + ": there is no folder " + folder.string());
}

int run(const cli::Flags& flags) {
  const std::int64_t steps = flags.text("steps") == "0" ? 0 : flags.positive("steps", 1000);
  const Cut cut = cut_of(flags);
  check_folder(flags, "output");
  check_folder(flags, "picture");
  heat::Plate plate(
      flags.has("input") ? kmeans::load_points(flags.path("input")) : heat::make_grid(512, 512),
      cut.devices, cut.rows, cut.columns);
  std::cout << "grid: " << plate.grid().shape() << " in " << cut.rows << " x " << cut.columns
            << " blocks on";
  for (const ferry::Device& device : cut.devices) std::cout << ' ' << device.name();
  std::cout << '\n' << std::flush;

  // The first step also compiles the kernel and uploads the blocks.
  const auto start = Clock::now();
  run_steps(plate, 0, std::min<std::int64_t>(steps, 1));
  const auto second = Clock::now();
  const std::uint64_t uploaded = plate.bytes_arrived();
  run_steps(plate, 1, steps);
  const auto end = Clock::now();

  using Milliseconds = std::chrono::duration<double, std::milli>;
  const std::int64_t later_steps = std::max<std::int64_t>(steps - 1, 1);
  std::cout << std::fixed << std::setprecision(3) << "time: " << Milliseconds(end - start).count()
            << " ms\n";
  if (steps > 1)
    std::cout << "time a step, after the first: "
              << Milliseconds(end - second).count() / later_steps << " ms\n";
  std::cout << "halo bytes a step: " << (plate.bytes_arrived() - uploaded) / later_steps << '\n';
  if (flags.has("output")) ferry::save_npy(flags.path("output"), plate.grid());
  if (flags.has("picture")) heat::save_picture(flags.path("picture"), plate.grid());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, {"input", "steps", "devices", "grid", "output", "picture"}},
                  run);
}
