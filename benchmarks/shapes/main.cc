// Times every operation on drawn shapes, beside eager PyTorch or beside Ferry on another device.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "benchmarks/python_script.h"
#include "benchmarks/shapes/cases.h"
#include "benchmarks/table.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] =
    R"(usage: sweep [--device auto] [--seed 1] [--each 6] [--filter TEXT] [--against DEVICE]
             [--cases NAME,NAME] [--rounds 1] [--layers]

Draws shapes for each operation whose name contains TEXT, and prints Ferry's time over that of eager
PyTorch, which python3 must have. With --against, the baseline is Ferry on that device, and products
and attention are left out. A GPU gets up to 10^8 elements, and any other device 10^7. --cases
names the cases instead, such as "softmax float32 3001 10". With more rounds the two sides take
turns, and each time is the median of its rounds. --layers draws convolutions, pools, recurrent
layers and their like instead.
)";

using compare::median;

/// The median of five samples of about 4 ms each.
double seconds_on(const ferry::Device& device, const sweep::Case& drawn) {
  const ferry::Stream stream = device.default_stream();
  const std::function<void()> work = prepare(stream, drawn);
  const auto sample = [&](int count) {
    return compare::time_each(1,
                              [&] {
                                for (int i = 0; i < count; ++i) work();
                                stream.synchronize();
                              }) /
           count;
  };
  sample(2);
  const auto count = static_cast<int>(std::clamp(0.004 / sample(2), 1.0, 200.0));
  std::vector<double> samples(5);
  std::ranges::generate(samples, [&] { return sample(count); });
  return median(samples);
}

std::vector<double> pytorchs_seconds(const ferry::Device& device,
                                     const std::vector<sweep::Case>& cases) {
  constexpr char kScript[] =
#include "benchmarks/shapes/baselines.py.inc"
      ;
  std::string lines;
  for (const sweep::Case& drawn : cases) lines.append(drawn.name()).append("\n");
  setenv("FERRY_CASES", lines.c_str(), 1);
  const bool is_gpu = device.hardware().type == ferry::HardwareType::kGpu;
  std::istringstream printed(compare::output_of_python(
      kScript, (is_gpu ? "cuda " : "cpu ") + std::to_string(ferry::native::thread_count())));
  std::vector<double> all(cases.size());
  for (double& seconds : all) {
    if (!(printed >> seconds))
      throw std::runtime_error("python3 did not time every case with PyTorch");
  }
  return all;
}

int run(const cli::Flags& flags) {
  const ferry::Device device = flags.device();
  const bool is_gpu = device.hardware().type == ferry::HardwareType::kGpu;
  std::vector<sweep::Case> cases =
      flags.has("cases") ? sweep::named_cases(flags.text("cases"))
                         : sweep::draw_cases(flags.positive("seed", 1),
                                             static_cast<int>(flags.positive("each", 6)),
                                             is_gpu ? 1e8 : 1e7, flags.has("layers"));
  std::erase_if(cases, [&](const sweep::Case& drawn) {
    return drawn.operation.find(flags.text("filter")) == std::string::npos ||
           (flags.has("against") && drawn.multiplies());
  });
  if (cases.empty())
    throw std::invalid_argument("no operation's name contains '" + flags.text("filter") + "'");
  std::vector<std::vector<double>> own(cases.size()), baseline(cases.size());
  for (auto rounds = flags.positive("rounds", 1); rounds > 0; --rounds) {
    const std::vector<double> pytorchs =
        flags.has("against") ? std::vector<double>() : pytorchs_seconds(device, cases);
    for (std::size_t i = 0; i < cases.size(); ++i) {
      own[i].push_back(seconds_on(device, cases[i]));
      baseline[i].push_back(pytorchs.empty()
                                ? seconds_on(ferry::open(flags.text("against")), cases[i])
                                : pytorchs[i]);
    }
  }

  std::printf("%s\n%-60s %12s %12s %7s\n", device.hardware().name.c_str(), "case", "Ferry, us",
              "baseline, us", "ratio");
  double logarithms = 0, worst = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const double ours = median(own[i]), theirs = median(baseline[i]);
    std::printf("%-60s %12.1f %12.1f %7.2f\n", cases[i].name().c_str(), ours * 1e6, theirs * 1e6,
                ours / theirs);
    logarithms += std::log(ours / theirs);
    worst = std::max(worst, ours / theirs);
  }
  std::printf("geometric mean %.2f, worst %.2f\n",
              std::exp(logarithms / static_cast<double>(cases.size())), worst);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(
      argc, argv,
      {kUsage, {"device", "seed", "each", "filter", "against", "cases", "rounds"}, {"layers"}},
      run);
}
