// A step of heat on host ranks.
#include <array>

#include "benchmarks/ranks/rows.h"
#include "examples/heat/shared_plate.h"
#include "ferry/backends/native/flat_box.h"
#include "ferry/backends/native/threads.h"

namespace compare {
namespace {

namespace mpi = ferry::mpi;

/// A block with a ring of halo cells. Its requests are persistent, and its rows travel in place.
class HandPlate {
 public:
  HandPlate(const mpi::Box& block, int rank, std::array<int, 2> cut)
      : height_(block[0].end - block[0].begin),
        width_(block[1].end - block[1].begin),
        pitch_(width_ + 2),
        memory_{ferry::native::FlatBox((height_ + 2) * pitch_ * sizeof(float)),
                ferry::native::FlatBox((height_ + 2) * pitch_ * sizeof(float))},
        columns_(4 * height_) {
    const int row = rank / cut[1], column = rank % cut[1];
    has_ = {row > 0, row + 1 < cut[0], column > 0, column + 1 < cut[1]};
    const std::array peers{rank - cut[1], rank + cut[1], rank - 1, rank + 1};
    for (int turn = 0; turn < 2; ++turn) {
      float* const u = grid(turn);
      for (std::int64_t i = 0; i < height_ + 2; ++i) {
        for (std::int64_t j = 0; j < pitch_; ++j)
          u[i * pitch_ + j] = first_heat(block[0].begin + i - 1, block[1].begin + j - 1);
      }
      const std::array in{u + 1, u + (height_ + 1) * pitch_ + 1, packed(0), packed(1)};
      const std::array out{u + pitch_ + 1, u + height_ * pitch_ + 1, packed(2), packed(3)};
      for (int side = 0; side < 8; ++side) {
        if (!has_[side % 4]) continue;
        const auto count = static_cast<int>(side % 4 < 2 ? width_ : height_);
        MPI_Request* const request = &requests_[turn].emplace_back();
        if (side < 4) {
          MPI_Recv_init(in[side], count, MPI_FLOAT, peers[side], 0, MPI_COMM_WORLD, request);
        } else {
          MPI_Send_init(out[side - 4], count, MPI_FLOAT, peers[side - 4], 0, MPI_COMM_WORLD,
                        request);
        }
      }
    }
  }
  ~HandPlate() {
    for (auto& requests : requests_) {
      for (MPI_Request& request : requests) MPI_Request_free(&request);
    }
  }
  HandPlate(const HandPlate&) = delete;
  HandPlate& operator=(const HandPlate&) = delete;

  void step(bool overlaps) {
    float* const u = grid(turn_);
    std::vector<MPI_Request>& requests = requests_[turn_];
    const auto count = static_cast<int>(requests.size());
    if (has_[2]) copy_column(u + pitch_ + 1, pitch_, packed(2), 1);
    if (has_[3]) copy_column(u + pitch_ + width_, pitch_, packed(3), 1);
    if (count != 0) MPI_Startall(count, requests.data());
    const std::int64_t top = 1 + has_[0], bottom = height_ + 1 - has_[1];
    const std::int64_t left = 1 + has_[2], right = width_ + 1 - has_[3];
    if (overlaps) relax(top, bottom, left, right);
    MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
    if (has_[2]) copy_column(packed(0), 1, u + pitch_, pitch_);
    if (has_[3]) copy_column(packed(1), 1, u + pitch_ + width_ + 1, pitch_);
    if (overlaps) {
      relax(1, top, 1, width_ + 1);
      relax(bottom, height_ + 1, 1, width_ + 1);
      if (has_[2]) relax_column(top, bottom, 1);
      if (has_[3]) relax_column(top, bottom, width_);
    } else {
      relax(1, height_ + 1, 1, width_ + 1);
    }
    turn_ ^= 1;
  }

  bool uses_threads = true;

  float at(std::int64_t i, std::int64_t j) { return grid(turn_)[(i + 1) * pitch_ + j + 1]; }

 private:
  float* grid(int turn) { return reinterpret_cast<float*>(memory_[turn].data()); }
  float* packed(int which) { return columns_.data() + which * height_; }

  void copy_column(const float* __restrict from, std::int64_t from_step, float* __restrict to,
                   std::int64_t to_step) const {
    for (std::int64_t i = 0; i < height_; ++i) to[i * to_step] = from[i * from_step];
  }

  static float mean(const float* u, std::int64_t pitch) {
    return 0.25F * (u[-pitch] + u[pitch] + u[-1] + u[1]);
  }
  /// A rank that has several cores uses them on a large block, as Ferry's kernel does.
  void relax(std::int64_t top, std::int64_t bottom, std::int64_t left, std::int64_t right) {
    const std::int64_t rows = bottom - top;
    const int parts =
        rows * width_ < (1 << 15) || !uses_threads ? 1 : ferry::native::thread_count();
    if (parts == 1) return relax_rows(top, bottom, left, right);
    ferry::native::for_each_part(parts, [&](std::int64_t part) {
      relax_rows(top + rows * part / parts, top + rows * (part + 1) / parts, left, right);
    });
  }
  void relax_rows(std::int64_t top, std::int64_t bottom, std::int64_t left, std::int64_t right) {
    for (std::int64_t i = top; i < bottom; ++i) {
      const float* __restrict const u = grid(turn_) + i * pitch_;
      float* __restrict const v = grid(turn_ ^ 1) + i * pitch_;
      for (std::int64_t j = left; j < right; ++j) v[j] = mean(u + j, pitch_);
    }
  }
  void relax_column(std::int64_t top, std::int64_t bottom, std::int64_t j) {
    const float* __restrict const u = grid(turn_) + j;
    float* __restrict const v = grid(turn_ ^ 1) + j;
    for (std::int64_t i = top; i < bottom; ++i) v[i * pitch_] = mean(u + i * pitch_, pitch_);
  }

  const std::int64_t height_, width_, pitch_;
  std::array<ferry::native::FlatBox, 2> memory_;  // It has huge pages, as Ferry's tensors do.
  std::vector<float> columns_;
  std::array<bool, 4> has_{};  // A neighbour above, below, to the left and to the right.
  std::array<std::vector<MPI_Request>, 2> requests_;
  int turn_ = 0;
};

void measure(Table& table, const mpi::Communicator& ranks, const std::string& name,
             std::array<int, 2> cut, const ferry::Shape& shape, double target) {
  if (!table.wants(name)) return;
  const auto blocks = mpi::Layout::blocks(ranks, shape, {cut[0], cut[1]});
  const auto inner = blocks.within({{1, shape[0] - 1}, {1, shape[1] - 1}});
  heat::SharedPlate plate(heated(ranks, blocks), ferry::host(), cut[0], cut[1]);
  HandPlate by_hand(inner.box(), ranks.rank(), cut);
  for (int i = 0; i < 4; ++i) {
    plate.step();
    by_hand.step(i % 2 == 0);
  }
  require_equal(plate.grid().read(ferry::host(), inner),
                [&](std::int64_t i, std::int64_t j) { return by_hand.at(i, j); });
  const auto steps =
      static_cast<int>(std::max<std::size_t>((ranks.size() << 24) / shape.size(), 4));
  const auto hand = [&](bool overlaps, bool uses_threads) {
    return on_all_ranks(steps, [&, overlaps, uses_threads] {
      by_hand.uses_threads = uses_threads;
      by_hand.step(overlaps);
    });
  };
  const Sampler ferry = on_all_ranks(steps, [&] { plate.step(); });
  const Sampler plain = quicker(hand(false, true), hand(false, false));
  table.measure({name, "hand-written, overlapped if that is quicker", Target::at_most(target), 31},
                ferry, quicker(plain, quicker(hand(true, true), hand(true, false))));
}

}  // namespace

void host_heat_rows(Table& table, const mpi::Communicator& ranks) {
  std::array<int, 2> cut{};
  MPI_Dims_create(ranks.size(), 2, cut.data());
  measure(table, ranks, "heat/8192", cut, {8192, 8192}, 1.05);
  measure(table, ranks, "heat/strips_of_8192", {ranks.size(), 1}, {8192, 8192}, 1.05);
  measure(table, ranks, "heat/256_each", cut, {256 * cut[0], 256 * cut[1]}, 1.3);
  measure(table, ranks, "heat/strips_256_each", {ranks.size(), 1}, {256 * ranks.size(), 256}, 1.3);
  measure(table, ranks, "heat/columns_256_each", {1, ranks.size()}, {256, 256 * ranks.size()}, 1.3);
}

}  // namespace compare
