// Compiles and runs the snippets of docs/mpi.md.
#include "ferry/interop/files.h"
#include "ferry/kernels/kernels.h"
#include "ferry/ops/ops.h"
#include "mpi/tests/ranks.h"
#include "tests/support/files.h"

namespace {

using namespace ferry::testing;
using Floats = std::vector<float>;

#include "docs/mpi.md.inc"

TEST(Manual, AWholeProgram) {
  const ScopedVariable device("FERRY_DEVICE", "sim");
  const TemporaryFolder folder;
  std::string path = folder / "u.npy";
  MPI_Bcast(path.data(), static_cast<int>(path.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
  simulate(path);
  const Floats values = contents(ferry::load_npy(path).as<float>());
  EXPECT_EQ(values.front(), 0);
  EXPECT_GT(values[64 * 9 + 32], 0.25);  // The last row of the first of six ranks.
  meet_outside_ferry();
}

TEST(Manual, Ranks) {
  on_first(2, [](const mpi::Communicator& ranks) {
    const ferry::Stream s = ferry::open("sim");
    const mpi::Tensor<float> u(ranks, {4, 3}), v(ranks, {4, 3}), turned(ranks, {3, 4});
    const auto rows = mpi::Layout::blocks(ranks, u.shape());
    for (const auto& grid : {u, v})
      ferry::ops::assign(s, grid.write_only(s, rows), 4 * ranks.rank());
    step(s, u, v);
    transpose(s, v, turned);
    EXPECT_EQ(contents(turned.read(s, mpi::Layout::replicated(ranks, turned.shape()))),
              (Floats{0, 0, 4, 4, 0, 1, 3, 4, 0, 0, 4, 4}));
    const auto gradient = tensor_of(Floats{3.0F * ranks.rank()});
    average(s, ranks, gradient);
    EXPECT_EQ(contents(gradient), Floats{1.5});
  });
}

}  // namespace
