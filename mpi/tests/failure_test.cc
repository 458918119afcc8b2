// Ranks that fail, disagree or leave. A test here that hangs has failed.
#include <cstring>
#include <thread>

#include "ferry/backends/sim/sim.h"
#include "mpi/tests/ranks.h"

namespace ferry::testing {
namespace {

using mpi::Communicator;
using mpi::Layout;

/// On the calling thread, or on a device.
class Failures : public ::testing::TestWithParam<bool> {
 protected:
  Ints read_all(const mpi::Tensor<int>& x) const {
    return contents(x.read(s_, Layout::replicated(x.communicator(), x.shape())));
  }

  const Stream s_ = GetParam() ? sim::new_device().new_stream() : host().default_stream();
};

TEST_P(Failures, BadAccessesAreRefusedOnAllRanksAndLoseNothing) {
  on_first(3, [&](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {6}, "x");
    const Layout own = Layout::blocks(ranks, {6});
    write_indices(s_, x, own.within({{0, 3}}));
    EXPECT_FERRY_ERROR(x.read(s_, own), kUninitialized, "ranks 1, 2 would read");
    EXPECT_FERRY_ERROR(x.write_only(s_, own.grown(1)), kInvalidArgument,
                       "ranks 0 and 1 would both write [1, 3)");
    EXPECT_FERRY_ERROR(x.read(s_, Layout::blocks(ranks, {7})), kInvalidShape, "tensor 'x'");
    write_indices(s_, x, own.within({{3, 6}}));
    EXPECT_EQ(read_all(x), ramp(6));
  });
}

TEST(Disagreement, ShapesThatDifferAreNamedOnAllRanks) {
  on_first(4, [](const Communicator& ranks) {
    EXPECT_FERRY_ERROR(mpi::Tensor<int>(ranks, {4, ranks.rank() == 2 ? 5 : 4}), kInvalidArgument,
                       "rank 2 has: a new tensor of int32 [4, 5]");
    EXPECT_FERRY_ERROR(ranks.synchronize(), kInvalidArgument, "the communicator has failed");
  });
}

TEST_P(Failures, LayoutsThatDifferAreNamed) {
  on_first(2, [&](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {4, 4}, "x");
    write_indices(s_, x, Layout::blocks(ranks, {4, 4}, ranks.rank() == 0 ? Shape{2} : Shape{1, 2}));
    EXPECT_FERRY_ERROR(read_all(x), kInvalidArgument,
                       "rank 1 has: write_only of tensor 'x' as blocks on a grid of [1, 2]");
  });
}

TEST(Disagreement, LayoutsThatDifferWithNoMessageShowWhenTheRanksSynchronise) {
  on_first(2, [](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {4});
    write_indices(host(), x, Layout::on_rank(ranks, {4}, ranks.rank()));
    EXPECT_FERRY_ERROR(ranks.synchronize(), kInvalidArgument, "ranks 0 and 1 made different calls");
  });
}

TEST_P(Failures, AnExchangeDoesNotMatchACollective) {
  on_first(3, [&](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {6});
    write_indices(s_, x, Layout::blocks(ranks, {6}));
    const SharedTensor<int> sum = tensor_of(Ints{1});
    const auto reduce = [&] { return mpi::all_reduce(s_, ranks, sum), contents(sum); };
    EXPECT_FERRY_ERROR(ranks.rank() == 1 ? reduce() : read_all(x), kInvalidArgument,
                       "rank 1 has: all_reduce");
  });
}

TEST_P(Failures, CollectivesOfDifferentSizesAreNamed) {
  on_first(3, [&](const Communicator& ranks) {
    const SharedTensor<int> values = counting({ranks.rank() == 2 ? 300 : 3});
    EXPECT_FERRY_ERROR((mpi::all_reduce(s_, ranks, values), s_.synchronize()), kInvalidArgument,
                       "rank 2 has: all_reduce for the sum of int32 [300]");
    if (!GetParam()) {
      EXPECT_EQ(contents(values), ramp(values.size()));
    }
  });
}

TEST(Disagreement, ARankThatIsFarAheadIsStillFoundToDiffer) {
  on_first(2, [](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {2});
    const Layout own = Layout::blocks(ranks, {2});
    write_indices(host(), x, own);
    const auto go_astray = [&] {
      for (int i = 0; i < 2000; ++i) static_cast<void>(x.read(host(), own));
      static_cast<void>(x.read(host(), own.grown(1)));
    };
    EXPECT_FERRY_ERROR(ranks.rank() == 0 ? go_astray() : void(x.read(host(), own.grown(1))),
                       kInvalidArgument, "ranks 0 and 1 made different calls");
  });
}

TEST_P(Failures, AViewThatWasNeverWrittenFailsItsReadersAndNobodyElse) {
  on_first(3, [&](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {6});
    const Layout own = Layout::blocks(ranks, {6});
    ranks.rank() == 0 ? void(x.write_only(s_, own)) : write_indices(s_, x, own);
    const auto read = [&] { return contents(x.read(s_, own.grown(1))); };
    if (ranks.rank() == 2) {
      EXPECT_EQ(read(), (Ints{3, 4, 5}));
    } else {
      EXPECT_FERRY_ERROR(read(), kUninitialized, ranks.rank() == 1 ? "rank 0 failed" : "written");
    }
    EXPECT_FERRY_ERROR(ranks.synchronize(), kUninitialized, "rank 0 failed");
  });
}

TEST_P(Failures, AKernelThatFailsLaterReachesThoseWhoWaitForItsData) {
  on_first(3, [&](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {6});
    const Layout own = Layout::blocks(ranks, {6});
    write_indices(s_, x, own);
    read_all(x);
    const TensorView<int> view = x.read_write(s_, own);
    if (ranks.rank() == 1) {
      const Stream worker = sim::new_device().new_stream();
      const auto access = view.read_write(worker);
      delay(worker, std::chrono::milliseconds(100));
      worker.enqueue([] { throw std::runtime_error("the kernel broke"); });
    }
    EXPECT_FERRY_ERROR(read_all(x), kDevice, ranks.rank() == 1 ? "broke" : "rank 1 failed");
  });
}

TEST(Faults, EveryFaultOfADeviceEndsInValuesOrAnError) {
  for (int n = 1; n <= 24; n += 2) {
    on_first(2, [&](const Communicator& ranks) {
      const Device device = sim::new_device({.max_delay = {}});
      const Stream s = device.new_stream();
      const mpi::Tensor<int> x(ranks, {4, 4});
      const Layout own = Layout::blocks(ranks, x.shape(), {1, 2});
      write_indices(s, x, own);
      if (ranks.rank() == 0)
        sim::fail_nth(device, n, sim::Call::kAny, static_cast<sim::Failure>(n / 2 % 2));
      try {
        EXPECT_EQ(contents(x.read(s, own.grown(1))), indices_in(x.shape(), own.grown(1).box()));
      } catch (const Error& error) {
        EXPECT_TRUE(ranks.rank() == 0 || std::strstr(error.what(), "rank 0 failed"))
            << error.what();
      }
    });
  }
}

TEST_P(Failures, ARankThatLeavesByAnExceptionIsNamed) {
  try {
    on_first(3, [&](const Communicator& ranks) {
      const mpi::Tensor<int> x(ranks, {6});
      write_indices(s_, x, Layout::blocks(ranks, {6}));
      if (ranks.rank() == 2) throw std::logic_error("something else");
      EXPECT_FERRY_ERROR(read_all(x), kDevice,
                         "rank 2 left the communicator before call 3, because of an exception");
    });
  } catch (const std::logic_error&) {  // Ignored: the other ranks check its effect.
  }
}

TEST(Leaving, ARankThatReturnsEarlyIsNamed) {
  on_first(6, [](const Communicator& ranks) {
    if (ranks.rank() == 4) return;
    EXPECT_FERRY_ERROR(ranks.synchronize(), kDevice, "rank 4 left the communicator before call 1");
  });
}

TEST(Leaving, ALateRankGetsWhatAFailedOneHadSentAndNotItsLaterWrites) {
  on_first(3, [](const Communicator& ranks) {
    if (ranks.rank() == 1) return void(mpi::Tensor<int>(ranks, {3 << 18}));
    const mpi::Tensor<int> x(ranks, {3 << 18});
    const Layout own = Layout::blocks(ranks, x.shape());
    write_indices(host(), x, own);
    const TensorView<int> old = x.read(host(), own);
    // Rank 0 needs rank 1's first element, and sends its whole block to rank 2 in place.
    const Layout crossed =
        Layout::boxes(ranks, x.shape(), {{{1 << 18, (1 << 18) + 1}}, {{0, 0}}, own.box(0)});
    if (ranks.rank() == 0) {
      EXPECT_FERRY_ERROR(x.read(host(), crossed), kDevice, "rank 1 left");
      return add_on(host(), old, 5);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(600));
    try {
      EXPECT_TRUE(contents(x.read(host(), crossed)) == ramp(1 << 18));
    } catch (const Error& error) {
      EXPECT_TRUE(std::strstr(error.what(), "rank 1 left")) << error.what();
    }
  });
}

TEST_P(Failures, ALateRankIsNoFailure) {
  on_first(3, [&](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {6});
    write_indices(s_, x, Layout::blocks(ranks, {6}));
    if (ranks.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    EXPECT_EQ(read_all(x), ramp(6));
    ranks.synchronize();
  });
}

INSTANTIATE_TEST_SUITE_P(On, Failures, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "sim" : "host"; });

}  // namespace
}  // namespace ferry::testing
