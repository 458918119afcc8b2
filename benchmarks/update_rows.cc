#include <algorithm>
#include <array>

#include "benchmarks/budget.h"
#include "benchmarks/data.h"
#include "benchmarks/link.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

constexpr std::size_t kPieces = 64;
constexpr std::size_t kPieceBytes = std::size_t{32} << 20;
constexpr std::size_t kPieceSize = kPieceBytes / sizeof(float);
constexpr std::size_t kBudget = std::size_t{256} << 20;
constexpr unsigned kThreads = 256;
constexpr unsigned kBlocks = kPieceSize / kThreads;

constexpr char kSource[] = R"(extern "C" __global__ void update(float* values, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = values[i];
  for (int step = 0; step < steps; ++step) value = value * 0.999f + 0.5f;
  values[i] = value;
})";

/// A stream each for uploads, kernels and downloads, and a ring of buffers that fills the budget.
class ByHand {
 public:
  explicit ByHand(Link& link) : link_(link), bare_(link.bare) {
    for (Buffer& buffer : buffers_)
      buffer = {bare_.memory(kPieceBytes), bare_.event(), bare_.event(), bare_.event()};
  }

  void update_all(int steps) const {
    for (std::size_t i = 0; i < kPieces; ++i) {
      const Buffer& buffer = buffers_[i % buffers_.size()];
      float* const piece = host_ + i * kPieceSize;
      ok(bare_->cuStreamWaitEvent(up_, buffer.downloaded, 0));
      ok(bare_->cuMemcpyHtoDAsync(buffer.memory, piece, kPieceBytes, up_));
      ok(bare_->cuEventRecord(buffer.uploaded, up_));
      ok(bare_->cuStreamWaitEvent(work_, buffer.uploaded, 0));
      bare_.launch(kernel_, kBlocks, kThreads, work_, buffer.memory, steps);
      ok(bare_->cuEventRecord(buffer.updated, work_));
      ok(bare_->cuStreamWaitEvent(down_, buffer.updated, 0));
      ok(bare_->cuMemcpyDtoHAsync(piece, buffer.memory, kPieceBytes, down_));
      ok(bare_->cuEventRecord(buffer.downloaded, down_));
    }
    ok(bare_->cuStreamSynchronize(down_));
  }

  /// How many steps make the kernel take about as long as the upload of its piece.
  int steps_to_match_upload() const {
    constexpr int kTrialSteps = 2000;
    const Address memory = buffers_[0].memory;
    const auto trial = [&] {
      bare_.launch(kernel_, kBlocks, kThreads, work_, memory, kTrialSteps);
      ok(bare_->cuStreamSynchronize(work_));
    };
    double upload = 1;
    double kernel = 1;
    for (int i = 0; i < 10; ++i) {
      upload = std::min(upload, link_.bare_up(memory, host_, kPieceBytes));
      kernel = std::min(kernel, time_each(1, trial));
    }
    return static_cast<int>(kTrialSteps * upload / kernel);
  }

 private:
  struct Buffer {
    Address memory;
    CUevent_st *uploaded, *updated, *downloaded;
  };

  const Link& link_;
  BareCuda& bare_;
  CUfunc_st* const kernel_ = bare_.kernel(kSource, "update");
  float* const host_ = bare_.pinned_floats(kPieces * kPieceSize);
  CUstream_st* const up_ = bare_.stream();
  CUstream_st* const work_ = bare_.stream();
  CUstream_st* const down_ = bare_.stream();
  std::array<Buffer, kBudget / kPieceBytes> buffers_{};
};

}  // namespace

void update_rows(Table& table, const ferry::Device& device) {
  const bool quick = on_cuda(table, "evict/update", device);
  const bool slow = on_cuda(table, "evict/update_slow_kernel", device);
  if (!quick && !slow) return;
  Link link(device);
  const ByHand by_hand(link);
  const ferry::Kernel update = device.compile(kSource).kernel("update");
  const auto x = random_tensor({kPieces, kPieceSize});
  const ScopedBudget budget(device, kBudget);

  // Both sides start and end with all the data on the host alone, so they move the same bytes.
  const auto row = [&](const char* name, int steps) {
    const auto update_all = [&] {
      for (std::int64_t i = 0; i < x.shape()[0]; ++i)
        ferry::launch(link.stream, update, {kBlocks, kThreads},
                      ferry::read_write(x.slice(i, i + 1)), steps);
      x.read_write(ferry::host()).release();
    };
    table.measure(
        {name, "three streams by hand, 2 GiB through 256 MiB", Target::at_most(1.1), 9},
        [&] { return time_each(1, update_all); },
        [&] { return time_each(1, [&] { by_hand.update_all(steps); }); });
  };
  row("evict/update", 1);
  row("evict/update_slow_kernel", by_hand.steps_to_match_upload());
}

}  // namespace compare
