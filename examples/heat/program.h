// What `heat` and `heat_mpi` share: their flags, and the loop that runs and times the steps.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ferry/ferry.h"
#include "tools/cli/flags.h"

namespace heat {

struct Settings {
  std::int64_t steps = 0;
  std::int64_t rows = 1;  // Of blocks.
  std::int64_t columns = 1;
  std::vector<std::string> devices = {};  // One for each block.
};

/// If `ranks` is given, there must be a block for each.
Settings settings_of(const cli::Flags& flags, std::optional<int> ranks = std::nullopt);

struct Stepper {
  std::function<void()> step;
  /// Returns events that complete when all steps so far have ended.
  std::function<std::vector<ferry::Event>()> record;
  /// Returns the halo bytes that all steps so far have moved.
  std::function<std::uint64_t()> halo_bytes;
};

/// Runs the steps, and prints their time and halo bytes.
void run_and_report(std::int64_t steps, const Stepper& plate);

}  // namespace heat
