// The model-based test, and as it runs on, the soak.
#include <malloc.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "tests/model/runner.h"
#include "tools/cli/flags.h"

namespace ferry::model {
namespace {

constexpr char kUsage[] =
    R"(usage: model [--operations 40000] [--seconds 1] [--seed 1] [--devices cuda:0,opencl:0] [--trace]

Runs random programs, from that seed on, until both the count and the time are reached, and checks
them against plain arrays. By default the devices are the host and four simulated ones. A run of a
minute or more also fails if memory, threads or file descriptors grow.

A program that fails is shortened and traced. To find a crash or a hang, --trace prints every step.
)";

/// Drops whatever parts it can while the program still fails.
Program shortened(const World& world, Program program) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  for (std::size_t size = program.steps.size() / 2; size > 0; size /= 2) {
    for (std::size_t at = 0;
         at + size <= program.steps.size() && std::chrono::steady_clock::now() < deadline;) {
      Program shorter = program;
      shorter.steps.erase(shorter.steps.begin() + at, shorter.steps.begin() + at + size);
      if (run(world, shorter)) {
        program = std::move(shorter);
      } else {
        at += size;
      }
    }
  }
  return program;
}

/// Heap in KiB, which includes events and bookkeeping; threads; descriptors.
using Usage = std::array<std::int64_t, 3>;

Usage usage(const World& world) {
  for (const Device& device : world.devices) device.release_cached_memory();
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  return {static_cast<std::int64_t>((mallinfo2().uordblks + mallinfo2().hblkhd) >> 10),
          entries("/proc/self/task"), entries("/proc/self/fd")};
}

std::vector<Device> devices_from(const cli::Flags& flags) {
  std::vector<Device> devices;
  std::istringstream names(flags.text("devices"));
  for (std::string name; std::getline(names, name, ',');) devices.push_back(open(name));
  if (!devices.empty()) return devices;
  return {sim::new_device({.max_delay = {}, .pitched = false}),
          sim::new_device({.max_delay = {}, .pins = true}),
          sim::new_device({.max_delay = {}, .pins = true, .pitched = false}),
          sim::new_device({.max_delay = std::chrono::microseconds(1)})};
}

int check(const cli::Flags& flags) {
  const World world(devices_from(flags));
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::int64_t operations = 0;
  std::vector<Usage> samples;
  for (std::uint64_t seed = flags.positive("seed", 1);
       operations < flags.positive("operations", 40'000) ||
       seconds() < flags.positive("seconds", 1);
       ++seed) {
    const Program program = generate(seed);
    if (flags.has("trace")) std::cout << "seed " << seed << '\n';
    if (const auto failure = run(world, program, flags.has("trace"))) {
      std::cout << "FAILED with --seed " << seed << ", at " << *failure
                << "\nThis much of it fails too:\n"
                << std::flush;
      const auto again = run(world, shortened(world, program), true);
      std::cout << again.value_or("It passed this time, so it depends on timing.") << '\n';
      return 1;
    }
    operations += std::ssize(program.steps);
    if (seconds() < 30.0 * (samples.size() + 1)) continue;
    const Usage now = samples.emplace_back(usage(world));
    std::cout << operations << " operations: " << now[0] << " KiB, " << now[1] << " threads, "
              << now[2] << " descriptors\n"
              << std::flush;
    if (now[0] > samples[0][0] + 8192 || now[1] > samples[0][1] + 64 || now[2] > samples[0][2]) {
      std::cout << "FAILED: that has grown\n";
      return 1;
    }
  }
  std::cout << operations << " operations passed in " << seconds() << " s\n";
  return 0;
}

}  // namespace
}  // namespace ferry::model

int main(int argc, char** argv) {
  return cli::run(argc, argv,
                  {ferry::model::kUsage, {"operations", "seconds", "seed", "devices"}, {"trace"}},
                  ferry::model::check);
}
