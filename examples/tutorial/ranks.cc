// The last step of docs/tutorial.md: the same plate across the ranks of an MPI job.
#include <exception>
#include <utility>

#include "ferry/mpi/mpi.h"
#include "plate.h"

namespace mpi = ferry::mpi;

int main(int argc, char** argv) try {
  const mpi::Communicator ranks;
  const ferry::Device host = ferry::host(), device = ferry::open(argc > 1 ? argv[1] : "sim:0");
  const ferry::Shape shape{kSide, kSide};
  const auto first_rank = mpi::Layout::on_rank(ranks, shape, 0);
  const auto mine = mpi::Layout::blocks(ranks, shape).within({{1, kSide - 1}, {1, kSide - 1}});

  mpi::Tensor<float> now(ranks, shape, "even"), next(ranks, shape, "odd");
  for (const mpi::Tensor<float>& plate : {now, next}) {
    const ferry::TensorView<float> all = plate.write_only(host, first_rank);
    if (ranks.rank() == 0) all.copy_from(host, make_plate("start"));
  }

  for (int step = 0; step < kSteps; ++step) {
    const ferry::TensorView<float> u = now.read(device, mine.grown(1));
    const ferry::TensorView<float> v = next.write_only(device, mine);
    ferry::parallel_for(device, v.shape(), relax, u, v);
    std::swap(now, next);
  }

  const ferry::TensorView<float> all = now.read(host, first_rank);
  if (ranks.rank() == 0) print_temperature("across ranks", Plate::from_dense(all));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
