#include "tests/model/program.h"

#include <array>
#include <ostream>
#include <random>

namespace ferry::model {

Program generate(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto number = [&] { return static_cast<std::uint32_t>(random() >> 40); };
  // Half of the programs have no budget, so that what moves can be counted closely.
  const double budgets = seed % 2;
  std::discrete_distribution<int> kinds{16, 18, 14, 14, 10, 1, 8, 3, 1, 3, 2, 2 * budgets, 1, 0.1};
  Program program{seed, seed % 3 == 0 ? 3 : 1, std::vector<Step>(1000)};
  for (Step& step : program.steps) {
    step = {static_cast<int>(number() % program.threads),
            static_cast<Step::Kind>(kinds(random)),
            static_cast<int>(number() % kTensorsForAThread),
            static_cast<int>(number() % kTensorsForAThread),
            number(),
            number(),
            number(),
            number()};
  }
  return program;
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  constexpr std::array kNames{"fill",    "update",   "combine",    "check",   "touch",
                              "abandon", "prefetch", "drop",       "discard", "clone",
                              "resize",  "budget",   "new stream", "scatter"};
  for (const Step& step : program.steps) {
    out << "  thread " << step.thread << ": " << kNames[static_cast<std::size_t>(step.kind)]
        << " tensor " << step.tensor << " other " << step.other << " stream " << step.stream
        << " begin " << step.begin << " length " << step.length << " value " << step.value << '\n';
  }
  return out;
}

}  // namespace ferry::model
