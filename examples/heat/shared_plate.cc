#include "examples/heat/shared_plate.h"

#include <algorithm>

#include "examples/heat/plate.h"

namespace heat {
namespace {

namespace mpi = ferry::mpi;

mpi::Box inner_cells(const ferry::Shape& shape) {
  if (shape[0] < 3 || shape[1] < 3) return {{0, 0}, {0, 0}};
  return {{1, shape[0] - 1}, {1, shape[1] - 1}};
}

/// The cells that need no other rank come first, so a device computes them while the halos travel.
/// The strips along the block's neighbours follow.
std::vector<mpi::Box> middle_then_strips(const mpi::Layout& inner) {
  const mpi::Box block = inner.box(), all = inner_cells(inner.shape());
  mpi::Box middle = inner.locate(block);
  std::vector<mpi::Box> parts;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    ferry::Interval& rest = middle[axis];
    if (block[axis].begin > all[axis].begin && rest.end - rest.begin > 1) {
      parts.emplace_back(middle)[axis].end = rest.begin + 1;
      ++rest.begin;
    }
    if (block[axis].end < all[axis].end && rest.end - rest.begin > 1) {
      parts.emplace_back(middle)[axis].begin = rest.end - 1;
      --rest.end;
    }
  }
  parts.insert(parts.begin(), middle);
  return parts;
}

}  // namespace

SharedPlate::SharedPlate(const mpi::Tensor<float>& grid, const ferry::Stream& stream,
                         std::int64_t rows, std::int64_t columns)
    : stream_(stream),
      now_(grid),
      next_(grid.communicator(), grid.shape(), "next grid"),
      inner_(mpi::Layout::blocks(grid.communicator(), grid.shape(), {rows, columns})
                 .within(inner_cells(grid.shape()))),
      with_halo_(inner_.grown(1, mpi::Corners::kLeftOut)) {
  // No step writes the edge, so the second grid gets it once. Both grids then fetch what this rank
  // reads, so that the edge is not counted as halo bytes later.
  const auto blocks = mpi::Layout::blocks(grid.communicator(), grid.shape(), {rows, columns});
  const ferry::TensorView<float> own = now_.read(ferry::host(), blocks);
  next_.write_only(ferry::host(), blocks).copy_from(ferry::host(), own);
  for (const auto* tensor : {&now_, &next_}) static_cast<void>(tensor->read(stream_, with_halo_));
  // On the host's default stream a read blocks until the halos have arrived, so there is no work to
  // overlap with them.
  parts_ = stream == ferry::host().default_stream() ? std::vector(1, inner_.locate({}))
                                                    : middle_then_strips(inner_);
}

// There is no exchange here. The read brings the cells that other ranks wrote in the last step.
void SharedPlate::step() {
  const ferry::TensorView<float> u = now_.read(stream_, with_halo_);
  const ferry::TensorView<float> v = next_.write_only(stream_, inner_);
  for (const mpi::Box& part : parts_) {
    if (v.size() == 0) break;
    const auto [top, bottom] = part[0];
    const auto [left, right] = part[1];
    relax_block(stream_, u.block({{top, bottom + 2}, {left + 1, right + 1}}),
                u.block({{top + 1, bottom + 1}, {left, right + 2}}), v.block(part));
  }
  std::swap(now_, next_);
}

}  // namespace heat
