// A step of heat on ranks that each have a strip of the grid on a card.
#include <array>

#include "benchmarks/bare_cuda.h"
#include "benchmarks/ranks/rows.h"
#include "examples/heat/shared_plate.h"

namespace compare {
namespace {

namespace mpi = ferry::mpi;

// A thread makes four neighbouring cells in each of eight rows, and loads each row once.
constexpr char kSource[] = R"(
extern "C" __global__ void relax(const float* __restrict__ u, float* __restrict__ v, int top,
                                 int bottom, int width) {
  const int groups = (width / 4 + 127) / 128;
  const int j = (blockIdx.x % groups * 128 + threadIdx.x) * 4, first = top + blockIdx.x / groups * 8;
  if (j >= width) return;
  float4 rows[10];
#pragma unroll
  for (int k = 0; k < 10; ++k) rows[k] = *(const float4*)(u + min(first - 1 + k, bottom) * width + j);
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    if (first + k >= bottom) return;
    const int at = (first + k) * width + j;
    const float4 a = rows[k], b = rows[k + 1], c = rows[k + 2];
    *(float4*)(v + at) = make_float4(
        j == 0 ? b.x : 0.25f * (a.x + c.x + u[at - 1] + b.y), 0.25f * (a.y + c.y + b.x + b.z),
        0.25f * (a.z + c.z + b.y + b.w),
        j + 4 == width ? b.w : 0.25f * (a.w + c.w + b.z + u[at + 4]));
  }
})";

/// A strip of whole rows, with a row of halo above and below. The width is a multiple of 4.
class HandStrip {
 public:
  HandStrip(const ferry::Device& device, const mpi::Communicator& ranks, ferry::Interval rows,
            int width)
      : cuda_(device),
        height_(static_cast<int>(rows.end - rows.begin)),
        width_(width),
        peers_{ranks.rank() > 0 ? ranks.rank() - 1 : MPI_PROC_NULL,
               ranks.rank() + 1 < ranks.size() ? ranks.rank() + 1 : MPI_PROC_NULL},
        values_(static_cast<std::size_t>(height_ + 2) * width) {
    for (std::size_t i = 0; i < values_.size(); ++i)
      values_[i] = first_heat(rows.begin - 1 + i / width, i % width);
    for (Address& grid : grids_) {
      grid = cuda_.memory(values_.size() * sizeof(float));
      ok(cuda_->cuMemcpyHtoDAsync(grid, values_.data(), values_.size() * sizeof(float), middle_));
    }
    finish();
  }

  /// The edges and their exchange are on one stream, beside the middle on another.
  void step_overlapped() {
    ok(cuda_->cuStreamWaitEvent(middle_, edges_done_, 0));
    ok(cuda_->cuStreamWaitEvent(edges_, middle_done_, 0));
    if (peers_[0] != MPI_PROC_NULL) relax(1, 2, edges_);
    if (peers_[1] != MPI_PROC_NULL) relax(height_, height_ + 1, edges_);
    ok(cuda_->cuEventRecord(edges_done_, edges_));
    download(edges_);
    relax(peers_[0] == MPI_PROC_NULL ? 1 : 2, peers_[1] == MPI_PROC_NULL ? height_ + 1 : height_,
          middle_);
    ok(cuda_->cuEventRecord(middle_done_, middle_));
    exchange(edges_);
  }

  void step_in_order() {
    relax(1, height_ + 1, middle_);
    download(middle_);
    exchange(middle_);
  }

  void finish() const { ok(cuda_->cuCtxSynchronize()); }

  const float* values() {
    finish();
    ok(cuda_->cuMemcpyDtoHAsync(values_.data(), grids_[0], values_.size() * sizeof(float),
                                middle_));
    finish();
    return values_.data();
  }

 private:
  std::size_t row_bytes() const { return width_ * sizeof(float); }
  /// Rows 0 and 1 go out, and the next two pairs take turns to come in.
  float* pinned_row(int which) const { return pinned_ + which * width_; }

  void relax(int top, int bottom, CUstream_st* stream) const {
    const unsigned blocks = (width_ / 4 + 127) / 128 * ((bottom - top + 7) / 8);
    cuda_.launch(kernel_, blocks, 128, stream, grids_[0], grids_[1], top, bottom, width_);
  }

  void download(CUstream_st* stream) const {
    for (int side = 0; side < 2; ++side) {
      if (peers_[side] == MPI_PROC_NULL) continue;
      const Address row = grids_[1] + (side == 0 ? 1 : height_) * row_bytes();
      ok(cuda_->cuMemcpyDtoHAsync(pinned_row(side), row, row_bytes(), stream));
    }
  }

  void exchange(CUstream_st* stream) {
    std::array<MPI_Request, 4> requests{};
    const int in = (is_odd_ = !is_odd_) ? 2 : 4;
    for (int side = 0; side < 2; ++side) {
      MPI_Irecv(pinned_row(in + side), width_, MPI_FLOAT, peers_[side], 0, MPI_COMM_WORLD,
                &requests[side]);
    }
    ok(cuda_->cuStreamSynchronize(stream));
    for (int side = 0; side < 2; ++side) {
      MPI_Isend(pinned_row(side), width_, MPI_FLOAT, peers_[side], 0, MPI_COMM_WORLD,
                &requests[2 + side]);
    }
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
    for (int side = 0; side < 2; ++side) {
      if (peers_[side] == MPI_PROC_NULL) continue;
      const Address row = grids_[1] + (side == 0 ? 0 : height_ + 1) * row_bytes();
      ok(cuda_->cuMemcpyHtoDAsync(row, pinned_row(in + side), row_bytes(), stream));
    }
    std::swap(grids_[0], grids_[1]);
  }

  BareCuda cuda_;
  const int height_, width_;
  const std::array<int, 2> peers_;
  std::vector<float> values_;
  std::array<Address, 2> grids_{};
  float* const pinned_ = cuda_.pinned_floats(6 * width_);
  CUfunc_st* const kernel_ = cuda_.kernel(kSource, "relax");
  CUstream_st *const middle_ = cuda_.stream(), *const edges_ = cuda_.stream();
  CUevent_st *const middle_done_ = cuda_.event(), *const edges_done_ = cuda_.event();
  bool is_odd_ = false;
};

}  // namespace

void card_heat_rows(Table& table, const mpi::Communicator& ranks, const ferry::Device& device) {
  constexpr int kSteps = 50;
  for (const int side : {2048, 8192, 16384}) {
    const std::string name = "card/" + std::to_string(side);
    if (!on_cuda(table, name, device)) continue;
    const auto strips = mpi::Layout::blocks(ranks, {side, side});
    const auto inner = strips.within({{1, side - 1}, {1, side - 1}});
    const ferry::Stream stream = device.new_stream();
    heat::SharedPlate plate(heated(ranks, strips), stream, ranks.size(), 1);
    HandStrip by_hand(device, ranks, inner.box()[0], side);
    for (int i = 0; i < 4; ++i) {
      plate.step();
      stream.synchronize();
      i % 2 == 0 ? by_hand.step_overlapped() : by_hand.step_in_order();
      by_hand.finish();
    }
    require_equal(plate.grid().read(ferry::host(), inner),
                  [&, values = by_hand.values()](std::int64_t i, std::int64_t j) {
                    return values[(i + 1) * side + j + 1];
                  });
    const auto finish = [&] { by_hand.finish(); };
    table.measure({name, "hand-written, through pinned buffers", Target::at_most(1.1), 11},
                  on_all_ranks(
                      kSteps, [&] { plate.step(); }, [&] { stream.synchronize(); }),
                  quicker(on_all_ranks(
                              kSteps, [&] { by_hand.step_overlapped(); }, finish),
                          on_all_ranks(kSteps, [&] { by_hand.step_in_order(); }, finish)));
  }
}

}  // namespace compare
