// The collectives on ordinary tensors.
#include <cmath>
#include <complex>
#include <cstdlib>

#include "ferry/backends/sim/sim.h"
#include "mpi/tests/ranks.h"

namespace ferry::testing {
namespace {

using mpi::Communicator;
using mpi::Reduction;

/// The ranks need not agree on where they work.
Stream stream_for(const Communicator& ranks) {
  if (ranks.rank() == 0) return host();
  if (ranks.rank() == 1) return host().new_stream();
  const char* const name = std::getenv("DEVICE");
  return name ? open(name) : sim::new_device({.pins = true});
}

template <class T>
T reduced(const Communicator& ranks, T own, Reduction reduction) {
  const SharedTensor<T> value({1});
  assign(value, {own});
  mpi::all_reduce(stream_for(ranks), ranks, value, reduction);
  return contents(value)[0];
}

template <class T>
void check_reductions(const Communicator& ranks) {
  const auto own = static_cast<T>(static_cast<float>(ranks.rank() + 2));
  EXPECT_EQ(reduced(ranks, own, Reduction::kSum), 9) << dtype_of<T>;
  EXPECT_EQ(reduced(ranks, own, Reduction::kProduct), 24) << dtype_of<T>;
  EXPECT_EQ(reduced(ranks, own, Reduction::kMinimum), 2) << dtype_of<T>;
  EXPECT_EQ(reduced(ranks, own, Reduction::kMaximum), 4) << dtype_of<T>;
}

TEST(Collectives, ReduceEveryTypeOfNumber) {
  on_first(3, [](const Communicator& ranks) {
    [&]<class... T>(T...) { (check_reductions<T>(ranks), ...); }(
        std::int8_t{}, std::uint16_t{}, 0, std::uint64_t{}, Half{}, BFloat16{}, 0.0F, 0.0);
    const bool is_middle = ranks.rank() == 1;
    EXPECT_EQ(reduced(ranks, is_middle ? UINT64_MAX : 1, Reduction::kMaximum), UINT64_MAX);
    EXPECT_TRUE(std::isnan(reduced(ranks, is_middle ? NAN : 1.0F, Reduction::kMinimum)));
    EXPECT_TRUE(reduced(ranks, is_middle, Reduction::kMaximum));
    EXPECT_EQ(reduced(ranks, std::complex(0.0, 2.0), Reduction::kProduct), std::complex(0.0, -8.0));
  });
}

TEST(Collectives, TakeViewsOfAnyLayoutAndEmptyOnes) {
  on_first(3, [](const Communicator& ranks) {
    const Stream s = stream_for(ranks);
    const SharedTensor<int> x = tensor_of(ramp(6, 10 * ranks.rank())).reshaped({2, 3});
    const TensorView<int> column = x.block({{0, 2}, {1, 2}});
    const SharedTensor<int> gathered({1, 6});
    mpi::all_gather(s, ranks, column, gathered.permute({1, 0}));
    EXPECT_EQ(contents(gathered), (Ints{1, 4, 11, 14, 21, 24}));
    mpi::all_reduce(s, ranks, column);
    mpi::broadcast(s, ranks, x.permute({1, 0}), 2);
    EXPECT_EQ(contents(x), (Ints{20, 33, 22, 23, 42, 25}));
    const SharedTensor<int> part({2});
    mpi::reduce_scatter(s, ranks, x.permute({1, 0}), part);
    EXPECT_EQ(contents(part),
              (std::array{Ints{60, 69}, Ints{99, 126}, Ints{66, 75}}[ranks.rank()]));
    const SharedTensor<int> none({0});
    mpi::all_reduce(s, ranks, none);
    mpi::all_gather(s, ranks, none, none);
    mpi::reduce_scatter(s, ranks, none, none);
    mpi::broadcast(s, ranks, none, 0);
    ranks.synchronize();
  });
}

TEST(Collectives, WorkInPlaceAndInSeveralChunks) {
  on_first(3, [](const Communicator& ranks) {
    constexpr int kEach = 1500000;
    const Stream s = stream_for(ranks);
    const SharedTensor<int> all({3 * kEach});
    const SharedTensor<int> own = all.slice(ranks.rank() * kEach, (ranks.rank() + 1) * kEach);
    own.copy_from(s, tensor_of(ramp(kEach, ranks.rank() * kEach)));
    mpi::all_gather(s, ranks, own, all);
    mpi::all_reduce(s, ranks, all);
    mpi::reduce_scatter(s, ranks, all, own);
    mpi::broadcast(s, ranks, all, 2);
    const auto in = all.read(host());
    for (int i = 0; i < 3 * kEach; i += 997) ASSERT_EQ(in.data()[i], (i < 2 * kEach ? 3 : 9) * i);
  });
}

TEST(Collectives, RunInStreamOrderWithoutBlocking) {
  if (!has_thread_multiple()) GTEST_SKIP() << "collectives block below MPI_THREAD_MULTIPLE";
  on_first(3, [](const Communicator& ranks) {
    const Stream s = sim::new_device().new_stream();
    const SharedTensor<int> x({4});
    Hold hold(s);
    fill_on(s, x, ranks.rank());
    mpi::all_reduce(s, ranks, x);
    add_on(s, x, 1);
    mpi::all_reduce(s, ranks, x);
    EXPECT_TRUE(x.is_current(s.device()));
    hold.release();
    EXPECT_EQ(contents(x), Ints(4, 12));
  });
}

TEST(Collectives, RefuseWhatDoesNotFitAndGoOn) {
  on_first(2, [](const Communicator& ranks) {
    const SharedTensor<int> x = counting({3});
    const std::array<const int, 1> fixed{1};
    EXPECT_FERRY_ERROR(mpi::all_gather(host(), ranks, x, x), kInvalidShape, "not 2 parts of [3]");
    EXPECT_FERRY_ERROR(mpi::reduce_scatter(host(), ranks, SharedTensor<float>({6}), x),
                       kInvalidArgument, "types");
    EXPECT_FERRY_ERROR(mpi::broadcast(host(), ranks, x, 2), kInvalidArgument, "no such rank");
    EXPECT_FERRY_ERROR(reduced(ranks, true, Reduction::kSum), kInvalidArgument, "bool has no sum");
    EXPECT_FERRY_ERROR(mpi::all_reduce(host(), ranks, borrow(std::span(fixed))), kInvalidArgument,
                       "read-only");
    mpi::all_reduce(host(), ranks, x);
    EXPECT_EQ(contents(x), (Ints{0, 2, 4}));
  });
}

}  // namespace
}  // namespace ferry::testing
