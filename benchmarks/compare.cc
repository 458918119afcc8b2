// Times Ferry beside its baselines.
#include <iostream>
#include <stdexcept>

#include "benchmarks/rows.h"
#include "tools/cli/flags.h"

namespace {

constexpr char kUsage[] = R"(usage: compare [--device auto] [--filter TEXT,...] [--json]

Times Ferry and a baseline in turn for each row whose name contains any TEXT, and prints the
ratio of their medians. The middle half of the samples' ratios are within about the spread of it,
which is a fraction: 0.02 is 2%.
)";

int run(const cli::Flags& flags) {
  const ferry::Device device = flags.device();
  if (flags.has("first-kernel")) return compare::time_first_kernel(device);
  compare::Table table(flags.text("filter"));
  for (const auto rows :
       {compare::acquire_rows, compare::overhead_rows, compare::guest_rows, compare::opencl_rows,
        compare::transfer_rows, compare::box_rows, compare::scale_rows, compare::update_rows,
        compare::checkpoint_rows, compare::portable_launch_rows, compare::portable_kernel_rows,
        compare::ops_rows, compare::resnet_rows, compare::graph_rows, compare::language_rows,
        compare::formula_rows, compare::gemm_rows, compare::kmeans_rows, compare::heat_rows}) {
    rows(table, device);
    device.release_cached_memory();
  }
  if (table.empty())
    throw std::invalid_argument("no row's name contains '" + flags.text("filter") + "'");
  const std::string hardware = device.hardware().name + ", " + ferry::host().hardware().name;
  if (flags.has("json")) {
    table.print_json(std::cout, hardware);
  } else {
    std::cout << device.name() << ": " << hardware << "\n\n";
    table.print(std::cout);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, {"device", "filter"}, {"json", "first-kernel"}}, run);
}
