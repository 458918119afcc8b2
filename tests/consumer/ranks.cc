// Uses an installed ferry::mpi: each rank writes its own number, and all read all.
#include <iostream>
#include <numeric>

#include "ferry/mpi/mpi.h"

int main() {
  namespace mpi = ferry::mpi;
  const mpi::Communicator ranks;
  const ferry::Device host = ferry::host();
  const mpi::Tensor<int> numbers(ranks, {ranks.size()});
  {
    const auto own = numbers.write_only(host, mpi::Layout::blocks(ranks, numbers.shape()));
    const auto out = own.write_only(host);
    *out.data() = ranks.rank() + 1;
  }
  const auto all = numbers.read(host, mpi::Layout::replicated(ranks, numbers.shape())).read(host);
  if (ranks.rank() == 0)
    std::cout << std::reduce(all.span().begin(), all.span().end()) << " from all ranks\n";
}
