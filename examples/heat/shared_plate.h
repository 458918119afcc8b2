// Heat spreading through a plate whose blocks are on different ranks.
#pragma once

#include <vector>

#include "ferry/mpi/mpi.h"

namespace heat {

/// The constructor and `step` are collective.
class SharedPlate {
 public:
  /// Cuts `grid` into `rows` x `columns` blocks, one for each rank, which works on `stream`. The
  /// grid is overwritten.
  SharedPlate(const ferry::mpi::Tensor<float>& grid, const ferry::Stream& stream, std::int64_t rows,
              std::int64_t columns);

  /// Enqueues one step: each inner cell becomes the mean of its four neighbours.
  void step();

  const ferry::mpi::Tensor<float>& grid() const { return now_; }

 private:
  ferry::Stream stream_;
  ferry::mpi::Tensor<float> now_;
  ferry::mpi::Tensor<float> next_;
  ferry::mpi::Layout inner_;
  ferry::mpi::Layout with_halo_;
  /// Boxes of this rank's block, in the order in which a step computes them.
  std::vector<ferry::mpi::Box> parts_;
};

}  // namespace heat
