#include "examples/heat/program.h"

#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <regex>
#include <stdexcept>

namespace heat {
namespace {

using Clock = std::chrono::steady_clock;

void wait_for(const std::vector<ferry::Event>& events) {
  for (const ferry::Event& event : events) event.synchronize();
}

/// Runs steps [first, steps). It keeps one batch enqueued beyond the one that it waits for, so the
/// devices never idle, and a long run does not queue up without limit.
void run_steps(const Stepper& plate, std::int64_t first, std::int64_t steps) {
  constexpr std::int64_t kBatch = 8;
  constexpr std::chrono::milliseconds kBetweenReports{500};
  const bool shows_progress = std::cout && isatty(STDERR_FILENO) != 0;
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

}  // namespace

Settings settings_of(const cli::Flags& flags, std::optional<int> ranks) {
  Settings settings{flags.text("steps") == "0" ? 0 : flags.positive("steps", 1000)};
  std::vector<std::string>& names = settings.devices;
  if (flags.has("devices")) boost::split(names, flags.text("devices"), boost::is_any_of(","));
  settings.rows = flags.has("devices") ? std::ssize(names) : ranks.value_or(1);
  if (flags.has("grid")) {
    const std::string grid = flags.text("grid");
    std::smatch parts;
    if (!std::regex_match(grid, parts, std::regex("([1-9][0-9]{0,2})[xX]([1-9][0-9]{0,2})")))
      throw std::invalid_argument("--grid needs two numbers from 1 to 999, such as 2x3, not '" +
                                  grid + "'");
    settings.rows = std::stoi(parts[1]);
    settings.columns = std::stoi(parts[2]);
  }
  const std::int64_t blocks = settings.rows * settings.columns;
  const std::string cut = (flags.has("grid") ? "--grid " + flags.text("grid") : "--devices") +
                          " has " + std::to_string(blocks) + " blocks, and ";
  if (!flags.has("devices")) names.resize(blocks, flags.text("device", "auto"));
  if (blocks != std::ssize(names))
    throw std::invalid_argument(cut + "--devices lists " + std::to_string(names.size()));
  if (blocks != ranks.value_or(blocks))
    throw std::invalid_argument(cut + "the job has " + std::to_string(*ranks) + " ranks");
  flags.check_folder("output");
  flags.check_folder("picture");
  return settings;
}

void run_and_report(std::int64_t steps, const Stepper& plate) {
  // The first step also compiles the kernel and uploads the blocks.
  const auto start = Clock::now();
  run_steps(plate, 0, std::min<std::int64_t>(steps, 1));
  const auto second = Clock::now();
  const std::uint64_t uploaded = plate.halo_bytes();
  run_steps(plate, 1, steps);
  const auto end = Clock::now();

  using Milliseconds = std::chrono::duration<double, std::milli>;
  const std::int64_t later_steps = std::max<std::int64_t>(steps - 1, 1);
  std::cout << std::fixed << std::setprecision(3) << "time: " << Milliseconds(end - start).count()
            << " ms\n";
  if (steps > 1)
    std::cout << "time a step, after the first: "
              << Milliseconds(end - second).count() / later_steps << " ms\n";
  const std::uint64_t moved = plate.halo_bytes() - uploaded;
  std::cout << "halo bytes a step: " << moved / later_steps << '\n' << std::flush;
}

}  // namespace heat
