// What a small `parallel_for` costs the host.
#include "benchmarks/bare_cuda.h"
#include "benchmarks/rows.h"
#include "ferry/kernels/kernels.h"

namespace compare {
namespace {

constexpr int kTile = 16;
constexpr int kMatrix = 64;

FERRY_KERNEL(add_vector, (In(float, 1, x), InOut(float, 1, y)), (i), { y(i) += x(i); });
FERRY_KERNEL(add_tile, (In(float, 2, x), InOut(float, 2, y)), (i, j), { y(i, j) += x(i, j); });

constexpr char kAddTileSource[] = R"(
extern "C" __global__ void add(const float* x, int x_pitch, float* y, int y_pitch) {
  const int i = threadIdx.x / 16, j = threadIdx.x % 16;
  y[i * y_pitch + j] += x[i * x_pitch + j];
})";

template <class Ours, class Theirs>
void measure(Table& table, const std::string& name, const BareCuda& bare, Ours ours,
             Theirs theirs) {
  table.measure({name, "cuLaunchKernel", Target::at_most(1.15), 401}, bare.enqueuing(ours),
                bare.enqueuing(theirs));
}

void vector_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "portable/launch", device)) return;
  const ferry::TensorView<float> x = ones(256);
  const ferry::TensorView<float> y = ones(256);
  const ferry::Stream stream = device.new_stream();

  BareCuda bare(device);
  CUfunc_st* const add = bare.kernel(kAddSource, "add");
  const Address bare_x = bare.memory(x.size_bytes());
  const Address bare_y = bare.memory(y.size_bytes());
  CUstream_st* const bare_stream = bare.stream();
  measure(
      table, "portable/launch", bare,
      [&] { ferry::parallel_for(stream, y.shape(), add_vector, x, y); },
      [&] { bare.launch(add, 1, 256, bare_stream, bare_x, bare_y); });
}

void tile_row(Table& table, const ferry::Device& device) {
  if (!on_cuda(table, "portable/launch_tiles", device)) return;
  const ferry::Stream stream = device.new_stream();
  const auto tile = [&] {
    const auto matrix = ones(kMatrix * kMatrix).reshaped({kMatrix, kMatrix});
    // With all of the matrix on the device, the tile keeps its strides there.
    matrix.read(stream).release();
    return matrix.block({{kTile, 2 * kTile}, {kTile, 2 * kTile}});
  };
  const ferry::TensorView<float> x = tile();
  const ferry::TensorView<float> y = tile();

  BareCuda bare(device);
  CUfunc_st* const add = bare.kernel(kAddTileSource, "add");
  const Address bare_x = bare.memory(sizeof(float) * kMatrix * kMatrix);
  const Address bare_y = bare.memory(sizeof(float) * kMatrix * kMatrix);
  CUstream_st* const bare_stream = bare.stream();
  measure(
      table, "portable/launch_tiles", bare,
      [&] { ferry::parallel_for(stream, y.shape(), add_tile, x, y); },
      [&] { bare.launch(add, 1, kTile * kTile, bare_stream, bare_x, kMatrix, bare_y, kMatrix); });
}

}  // namespace

void portable_launch_rows(Table& table, const ferry::Device& device) {
  vector_row(table, device);
  tile_row(table, device);
}

}  // namespace compare
