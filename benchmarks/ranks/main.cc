// Times distributed tensors beside hand-written MPI.
#include <iostream>
#include <stdexcept>

#include "benchmarks/ranks/rows.h"
#include "tools/cli/flags.h"

namespace compare {

Sampler on_all_ranks(int count, std::function<void()> operation, std::function<void()> finish) {
  return [=] {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = time_each(1, [&] {
      for (int i = 0; i < count; ++i) operation();
      if (finish) finish();
    });
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / count;
  };
}

Sampler quicker(const Sampler& one, const Sampler& other) {
  std::vector<double> ones, others;
  for (int i = 0; i < 5; ++i) {
    ones.push_back(one());
    others.push_back(other());
  }
  return median(ones) <= median(others) ? one : other;
}

ferry::mpi::Tensor<float> heated(const ferry::mpi::Communicator& ranks,
                                 const ferry::mpi::Layout& blocks) {
  ferry::mpi::Tensor<float> grid(ranks, blocks.shape());
  const ferry::mpi::Box box = blocks.box();
  const auto out = grid.write_only(ferry::host(), blocks).write_only(ferry::host());
  for (std::int64_t i = box[0].begin; i < box[0].end; ++i) {
    for (std::int64_t j = box[1].begin; j < box[1].end; ++j)
      out.data()[(i - box[0].begin) * out.stride(0) + j - box[1].begin] = first_heat(i, j);
  }
  return grid;
}

void require_equal(const ferry::TensorView<float>& view,
                   const std::function<float(std::int64_t, std::int64_t)>& expected) {
  const auto in = view.read(ferry::host());
  for (std::int64_t i = 0; i < view.shape()[0]; ++i) {
    for (std::int64_t j = 0; j < view.shape()[1]; ++j) {
      if (in.data()[i * in.stride(0) + j] != expected(i, j))
        throw std::runtime_error("Ferry and the baseline have different results");
    }
  }
}

}  // namespace compare

namespace {

constexpr char kUsage[] =
    R"(usage: mpirun -n N compare_mpi [--device native] [--filter TEXT,...] [--json]

Times Ferry and hand-written MPI in turn for each row whose name contains any TEXT, and prints the
ratio of their medians. Only the rows named card/ use the device.
)";

int run(const cli::Flags& flags) {
  const ferry::mpi::Communicator ranks;
  const ferry::Device device = flags.has("device") ? flags.device() : ferry::host();
  compare::Table table(flags.text("filter"));
  compare::host_heat_rows(table, ranks);
  compare::card_heat_rows(table, ranks, device);
  compare::transpose_rows(table, ranks);
  compare::bookkeeping_rows(table);
  if (ranks.rank() != 0) return 0;
  const std::string hardware = std::to_string(ranks.size()) + " ranks, " + device.hardware().name;
  if (flags.has("json")) {
    table.print_json(std::cout, hardware);
  } else {
    std::cout << hardware << "\n\n";
    table.print(std::cout);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, {"device", "filter"}, {"json"}}, run);
}
