#include "examples/heat/plate.h"

#include <algorithm>
#include <utility>

#include "ferry/kernels/kernels.h"

namespace heat {
namespace {

FERRY_KERNEL(relax, (In(float, 2, tall), In(float, 2, wide), Out(float, 2, v)), (i, j),
             { v(i, j) = 0.25F * (tall(i, j) + tall(i + 2, j) + wide(i, j) + wide(i, j + 2)); });

FERRY_KERNEL(draw, (Out(float, 2, u)), (i, j), {
  const float y = float(i) / u.extent(0), x = float(j) / u.extent(1);
  const bool is_in_disc = hypot(x - 0.3F, y - 0.4F) < 0.1F || hypot(x - 0.7F, y - 0.65F) < 0.15F;
  u(i, j) = i == 0 || is_in_disc ? 100 : 0;
});

ferry::Interval grown(ferry::Interval cells) { return {cells.begin - 1, cells.end + 1}; }

/// One of `parts` equal shares of the inner cells along an axis.
ferry::Interval share(std::int64_t extent, std::int64_t part, std::int64_t parts) {
  return {1 + (extent - 2) * part / parts, 1 + (extent - 2) * (part + 1) / parts};
}

}  // namespace

void relax_block(const ferry::Stream& stream, const ferry::TensorView<float>& tall,
                 const ferry::TensorView<float>& wide, const ferry::TensorView<float>& out) {
  ferry::parallel_for(stream, out.shape(), relax, tall, wide, out);
}

Plate::Plate(const ferry::SharedTensor<float>& grid, const std::vector<ferry::Device>& devices,
             std::int64_t rows, std::int64_t columns)
    : now_(grid), next_(grid.shape(), "next grid") {
  const std::int64_t height = grid.shape()[0];
  const std::int64_t width = grid.shape()[1];
  if (height < 3 || width < 3) return;
  // No step writes the edge, so the second grid gets it once.
  for (const std::int64_t row : {std::int64_t{0}, height - 1})
    next_.slice(row, row + 1).copy_from(ferry::host(), now_.slice(row, row + 1));
  for (const std::int64_t column : {std::int64_t{0}, width - 1}) {
    const std::array<ferry::Interval, 2> edge{{{1, height - 1}, {column, column + 1}}};
    next_.block(edge).copy_from(ferry::host(), now_.block(edge));
  }
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    const Block block{devices.at(i).new_stream(), share(height, i / columns, rows),
                      share(width, i % columns, columns)};
    if (block.rows.begin == block.rows.end || block.columns.begin == block.columns.end) continue;
    // Without this prefetch, the block's part of the grid's edge would arrive in the second step,
    // and be counted as halo bytes.
    next_.block({grown(block.rows), grown(block.columns)}).prefetch(block.stream);
    blocks_.push_back(block);
  }
  // The host's blocks go first, so that `bytes_arrived` does not mistake their halos for bytes that
  // only pass through the host.
  std::ranges::stable_partition(blocks_,
                                [](const Block& block) { return block.stream.device().is_host(); });
}

// There is no exchange here. A block reads cells that its neighbours wrote, so Ferry brings those.
void Plate::step() {
  for (const auto& [stream, rows, columns] : blocks_) {
    const std::uint64_t before = stream.device().stats().bytes_in;
    relax_block(stream, now_.block({grown(rows), columns}), now_.block({rows, grown(columns)}),
                next_.block({rows, columns}));
    bytes_arrived_ += stream.device().stats().bytes_in - before;
  }
  if (!blocks_.empty()) std::swap(now_, next_);
}

std::vector<ferry::Event> Plate::record() const {
  std::vector<ferry::Event> events;
  events.reserve(blocks_.size());
  for (const Block& block : blocks_) events.push_back(block.stream.record());
  return events;
}

ferry::SharedTensor<float> make_grid(std::int64_t rows, std::int64_t columns) {
  ferry::SharedTensor<float> grid({rows, columns}, "grid");
  ferry::parallel_for(ferry::host(), grid.shape(), draw, grid);
  return grid;
}

}  // namespace heat
