// Random accesses with random layouts, beside a plain array that knows which rank has what.
#include <cstdlib>
#include <set>

#include "ferry/backends/sim/sim.h"
#include "mpi/tests/random_layout.h"
#include "mpi/tests/ranks.h"

namespace ferry::testing {
namespace {

/// Elements of this size make small tensors large enough for their patches to be rearranged.
struct Heavy {
  Heavy(int number = 0) : value(number) {}
  operator int() const { return value; }

  int value;
  char padding[1020]{};
};

template <class T>
class Model {
 public:
  Model(const mpi::Communicator& ranks, unsigned seed)
      : ranks_(ranks),
        random_(seed),
        own_random_(seed * 7 + ranks.rank()),
        tensor_(ranks, random_shape(), "model"),
        cells_(tensor_.shape().size()) {
    const Device roomy = sim::new_device(
        {.seed = seed, .max_delay = std::chrono::microseconds(50), .pins = seed % 2 == 0});
    const Device tight = sim::new_device({.seed = seed, .max_delay = {}, .pitched = false});
    tight.set_memory_budget(std::max<std::size_t>(cells_.size() * sizeof(T) / 2, 1024));
    streams_ = {host(), host(), host().new_stream(), roomy, roomy.new_stream(), tight};
    if (const char* const name = std::getenv("DEVICE")) streams_[3] = streams_[4] = open(name);
  }

  void run(int steps) {
    const Sent before = sent_so_far();
    const mpi::Traffic start = ranks_.traffic();
    for (int i = 0; i < steps; ++i) step(i);
    // Results are looked at late, so that the streams have work in flight meanwhile.
    check_results();
    ranks_.synchronize();
    EXPECT_EQ(sent_so_far().bytes - before.bytes, ranks_.traffic().bytes_sent - start.bytes_sent);
    EXPECT_EQ(sent_so_far().messages - before.messages,
              ranks_.traffic().messages_sent - start.messages_sent);
    EXPECT_EQ(sent_so_far().collectives - before.collectives, 1);
  }

 private:
  struct Cell {
    int value = 0;
    int writer = -1;
    unsigned holders = 0;  // A bit for each rank.
  };
  struct Result {
    SharedTensor<T> copy;
    std::vector<std::optional<int>> expected;
  };

  Shape random_shape() {
    std::vector<std::int64_t> extents(1 + below(random_, 3));
    const std::array most{150, 30, 9};
    for (std::int64_t& extent : extents)
      extent = below(random_, 40) == 0 ? 0 : 1 + below(random_, most[extents.size() - 1]);
    return Shape(extents);
  }

  void step(int number) {
    const int kind = number == 0 ? 0 : below(random_, 7);
    const bool writes = kind < 3, reads = kind >= 2;
    // Layouts come again, as in a loop, so that remembered plans are used too.
    std::vector<RandomLayout>& known = known_[writes ? 1 : 0];
    if (known.size() < 2 || below(random_, 3) == 0) {
      known.push_back(
          RandomLayout::make(ranks_, tensor_.shape(), random_, writes && below(random_, 8) != 0));
    }
    const RandomLayout& chosen = known[known.size() - 1 - below(random_, known.size()) % 3];
    const Stream& stream = streams_[below(own_random_, streams_.size())];
    const auto access = [&] {
      if (!writes) return tensor_.read(stream, chosen.layout);
      return reads ? tensor_.read_write(stream, chosen.layout)
                   : tensor_.write_only(stream, chosen.layout);
    };
    if (writes && has_overlap(chosen)) {
      EXPECT_FERRY_ERROR(access(), kInvalidArgument, "would both write");
    } else if (writes && !chosen.has_corners) {
      EXPECT_FERRY_ERROR(access(), kInvalidArgument, "can only be read");
    } else if (reads && has_gap(chosen)) {
      EXPECT_FERRY_ERROR(access(), kUninitialized, "nobody wrote");
    } else {
      const mpi::Traffic before = ranks_.traffic();
      const TensorView<T> view = access();
      ASSERT_EQ(view.size(), chosen.view_of(ranks_.rank()).size());
      check_traffic(before, reads ? deliver(chosen) : mpi::Traffic{});
      // The device with the budget may have no room for a whole view.
      const Stream& worker = streams_[below(own_random_, streams_.size() - 1)];
      if (reads) note_result(chosen, view, worker);
      if (writes) write(chosen, view, worker);
    }
    if (below(own_random_, 10) == 0) check_results();
    if (below(random_, 15) != 0) return;
    tensor_.forget_copies(stream);
    for (Cell& cell : cells_) cell.holders = cell.writer < 0 ? 0 : 1U << cell.writer;
  }

  bool has_overlap(const RandomLayout& layout) const {
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      if (std::ranges::count_if(layout.uses, [&](const auto& uses) { return uses[i]; }) > 1)
        return true;
    }
    return false;
  }

  bool has_gap(const RandomLayout& layout) const {
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      if (cells_[i].writer < 0 && std::ranges::any_of(layout.uses, [&](auto& u) { return u[i]; }))
        return true;
    }
    return false;
  }

  /// The least that this rank can send and receive for a read.
  mpi::Traffic deliver(const RandomLayout& layout) {
    mpi::Traffic least;
    std::set<int> receivers, senders;
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      for (std::size_t i = 0; i < cells_.size(); ++i) {
        Cell& cell = cells_[i];
        if (!layout.uses[rank][i] || (cell.holders >> rank & 1) != 0) continue;
        cell.holders |= 1U << rank;
        if (cell.writer == ranks_.rank()) least.bytes_sent += sizeof(T), receivers.insert(rank);
        if (rank == ranks_.rank()) least.bytes_received += sizeof(T), senders.insert(cell.writer);
      }
    }
    return {least.bytes_sent, least.bytes_received, receivers.size(), senders.size()};
  }

  void check_traffic(const mpi::Traffic& before, const mpi::Traffic& least) const {
    const mpi::Traffic now = ranks_.traffic();
    EXPECT_EQ(now.bytes_sent - before.bytes_sent, least.bytes_sent);
    EXPECT_EQ(now.bytes_received - before.bytes_received, least.bytes_received);
    EXPECT_EQ(now.messages_sent - before.messages_sent, least.messages_sent);
    EXPECT_EQ(now.messages_received - before.messages_received, least.messages_received);
  }

  void note_result(const RandomLayout& layout, const TensorView<T>& view, const Stream& stream) {
    Result& result = results_.emplace_back(Result{SharedTensor<T>(view.shape())});
    result.copy.copy_from(stream, view);
    for (const std::size_t i : layout.view_of(ranks_.rank())) {
      result.expected.push_back(layout.uses[ranks_.rank()][i] ? std::optional(cells_[i].value)
                                                              : std::nullopt);
    }
  }

  void check_results() {
    for (const auto& [copy, expected] : std::exchange(results_, {})) {
      const std::vector<T> values = contents(copy);
      for (std::size_t i = 0; i < values.size(); ++i)
        ASSERT_EQ(int{values[i]}, expected[i].value_or(values[i])) << "at " << i;
    }
  }

  void write(const RandomLayout& layout, const TensorView<T>& view, const Stream& stream) {
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      for (std::size_t i = 0; i < cells_.size(); ++i) {
        if (layout.uses[rank][i]) cells_[i] = {++last_value_, rank, 1U << rank};
      }
    }
    std::vector<T> values;
    for (const std::size_t i : layout.view_of(ranks_.rank())) values.emplace_back(cells_[i].value);
    view.copy_from(stream, tensor_of(values).reshaped(view.shape()));
  }

  const mpi::Communicator& ranks_;
  std::mt19937 random_;      // The same on all ranks.
  std::mt19937 own_random_;  // For what may differ between them.
  mpi::Tensor<T> tensor_;
  std::vector<Cell> cells_;
  std::vector<Stream> streams_;
  std::array<std::vector<RandomLayout>, 2> known_;
  std::vector<Result> results_;
  int last_value_ = 0;
};

class RankModel : public ::testing::TestWithParam<int> {};

TEST_P(RankModel, AgreesWithAPlainArrayAndSendsNothingTwice) {
  const char* const asked = std::getenv("SEEDS");
  const int seeds = asked ? std::stoi(asked) : 12;
  on_first(GetParam(), [&](const mpi::Communicator& ranks) {
    for (int i = 0; i < seeds; ++i) {
      const unsigned seed = 100000 * ranks.size() + i;
      SCOPED_TRACE("seed " + std::to_string(seed));
      i % 3 == 2 ? Model<Heavy>(ranks, seed).run(40) : Model<int>(ranks, seed).run(40);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, RankModel, ::testing::Range(1, 7),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ferry::testing
