// Spreads heat through a grid that is cut into blocks, one for each rank of an MPI job. It shows
// distributed tensors: shared_plate.cc says which cells each rank reads and writes, and Ferry
// derives the messages.
#include <iostream>

#include "examples/common/npy_input.h"
#include "examples/heat/picture.h"
#include "examples/heat/plate.h"
#include "examples/heat/program.h"
#include "examples/heat/shared_plate.h"

namespace {

namespace mpi = ferry::mpi;

constexpr char kUsage[] =
    R"(usage: mpirun -n N heat_mpi [--input U.npy] [--steps 1000] [--device D | --devices A,B,...]
                            [--grid RxC] [--output V.npy] [--picture OUT.png]

Each step sets every inner cell of a 2-D grid to the mean of its four neighbours; the edge stays.
U.npy holds finite numbers of any real type, which become float32. Without it, heat makes a plate.
The grid is cut into R x C blocks, one for each rank, row by row. By default the blocks are strips.
Each rank works on D, or on its own entry of the list; by default on the best device that it has.
Only for a picture does one rank hold the whole grid.
)";

mpi::Tensor<float> first_grid(const mpi::Communicator& ranks, const cli::Flags& flags,
                              const ferry::Shape& cut) {
  const ferry::Device host = ferry::host();
  if (!flags.has("input")) {
    const ferry::SharedTensor<float> plate = heat::make_grid(512, 512);
    mpi::Tensor<float> grid(ranks, plate.shape(), "grid");
    const auto blocks = mpi::Layout::blocks(ranks, grid.shape(), cut);
    grid.write_only(host, blocks).copy_from(host, plate.block(blocks.box()));
    return grid;
  }
  const std::filesystem::path path = flags.path("input");
  const auto blocks_of = [&](const ferry::Shape& shape) {
    input::require_rank(path, shape, 2);
    return mpi::Layout::blocks(ranks, shape, cut);
  };
  const mpi::AnyTensor stored = mpi::load_npy(ranks, path, blocks_of);
  const mpi::Layout blocks = blocks_of(stored.shape());
  const ferry::SharedTensor<float> own = input::finite_floats(
      path, ferry::AnyTensor::from_dense(stored.read(host, blocks)), blocks.box()[0].begin);
  mpi::Tensor<float> grid(ranks, stored.shape(), "grid");
  grid.write_only(host, blocks).copy_from(host, own);
  return grid;
}

std::uint64_t sum_over(const mpi::Communicator& ranks, std::uint64_t value) {
  mpi::all_reduce(ferry::host(), ranks, ferry::borrow(std::span(&value, 1)));
  return value;
}

void save_picture(const std::filesystem::path& path, const mpi::Tensor<float>& grid) {
  const mpi::Communicator& ranks = grid.communicator();
  const auto all = grid.read(ferry::host(), mpi::Layout::on_rank(ranks, grid.shape(), 0));
  if (ranks.rank() == 0) heat::save_picture(path, ferry::SharedTensor<float>::from_dense(all));
}

int run(const cli::Flags& flags) {
  const mpi::Communicator ranks;
  if (ranks.rank() != 0) std::cout.setstate(std::ios::failbit);
  if (flags.has("device") && flags.has("devices"))
    throw std::invalid_argument("give --device or --devices, not both");
  const heat::Settings settings = heat::settings_of(flags, ranks.size());
  const ferry::Device device = ferry::open(settings.devices[ranks.rank()]);
  const ferry::Stream stream = device.default_stream();
  heat::SharedPlate plate(first_grid(ranks, flags, {settings.rows, settings.columns}), stream,
                          settings.rows, settings.columns);
  std::cout << "grid: " << plate.grid().shape() << " in " << settings.rows << " x "
            << settings.columns << " blocks, the first on " << device.name() << '\n'
            << std::flush;

  heat::run_and_report(settings.steps,
                       {[&] { plate.step(); }, [&] { return std::vector{stream.record()}; },
                        [&] { return sum_over(ranks, ranks.traffic().bytes_received); }});
  if (flags.has("output")) mpi::save_npy(flags.path("output"), plate.grid());
  if (flags.has("picture")) save_picture(flags.path("picture"), plate.grid());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv,
                  {kUsage, {"input", "steps", "device", "devices", "grid", "output", "picture"}},
                  run);
}
