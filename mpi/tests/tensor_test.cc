// What a distributed tensor promises beyond its values: memory, overlap and limits.
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "ferry/backends/native/threads.h"
#include "ferry/backends/sim/sim.h"
#include "mpi/tests/ranks.h"

namespace ferry::testing {
namespace {

using mpi::Communicator;
using mpi::Layout;

std::vector<std::int64_t> numbers(const mpi::Box& box) {
  std::vector<std::int64_t> all;
  for (const auto [begin, end] : box) all.insert(all.end(), {begin, end});
  return all;
}

TEST(Layouts, SayWhatEachRankHas) {
  using Numbers = std::vector<std::int64_t>;
  on_first(2, [](const Communicator& ranks) {
    EXPECT_EQ(numbers(Layout::blocks(ranks, {5, 4}).grown({1, 0}).box(1)), (Numbers{1, 5, 0, 4}));
    const Layout panel =
        Layout::block_cyclic(ranks, {4, 8}, {1, 2}, {2, 2}).grown({0, 8}).within({{0, 4}, {2, 4}});
    EXPECT_EQ(numbers(panel.box()), (Numbers{0, 4, 2, 4}));
    const Layout cyclic = Layout::block_cyclic(ranks, {11}, {2}, {3});
    EXPECT_EQ(numbers(cyclic.indices(0, 1)), (Numbers{3, 6, 9, 11}));
    EXPECT_EQ(numbers(cyclic.grown(1).indices(0, 0)), (Numbers{0, 4, 5, 10}));
    EXPECT_EQ(numbers(cyclic.locate({{5, 10}})),
              (ranks.rank() == 0 ? Numbers{3, 6} : Numbers{2, 4}));
  });
}

TEST(Layouts, RefuseWhatDoesNotFit) {
  on_first(2, [](const Communicator& ranks) {
    EXPECT_FERRY_ERROR(Layout::blocks(ranks, {4, 4}, {2, 2}), kInvalidShape,
                       "4 places for 2 ranks");
    EXPECT_FERRY_ERROR(Layout::blocks(ranks, {4}, {1, 2}), kInvalidShape, "no more than [4] has");
    EXPECT_FERRY_ERROR(Layout::block_cyclic(ranks, {4}, {2}, {0}), kInvalidShape, "positive");
    EXPECT_FERRY_ERROR(Layout::block_cyclic(ranks, {1L << 40}, {2}, {1}), kInvalidShape, "2^24");
    EXPECT_FERRY_ERROR(Layout::on_rank(ranks, {4}, 2), kInvalidArgument, "no rank 2");
    EXPECT_FERRY_ERROR(Layout::boxes(ranks, {4}, {{}}), kInvalidArgument, "1 boxes for 2 ranks");
    EXPECT_FERRY_ERROR(Layout::boxes(ranks, {4}, {{}, {{2, 5}}}), kInvalidShape, "box of rank 1");
    EXPECT_FERRY_ERROR(Layout::blocks(ranks, {4}).grown(-1), kInvalidShape, "halo");
    EXPECT_FERRY_ERROR(Layout::blocks(ranks, {4}).box(-1), kInvalidArgument, "no rank -1");
  });
}

TEST(Distributed, AScalarTravels) {
  on_first(3, [](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {});
    const TensorView<int> out = x.write_only(host(), Layout::on_rank(ranks, {}, 1));
    EXPECT_EQ(out.shape(), ranks.rank() == 1 ? Shape{} : Shape{0});
    if (ranks.rank() == 1) out.copy_from(host(), tensor_of(Ints{7}).reshaped({}));
    EXPECT_EQ(contents(x.read(host(), Layout::replicated(ranks, {}))), Ints{7});
    EXPECT_FERRY_ERROR(mpi::AnyTensor(x).as<float>(), kInvalidArgument, "is not of float32");
  });
}

TEST(Distributed, ARankHoldsOnlyWhatItTouches) {
  on_first(3, [](const Communicator& ranks) {
    const Device device = sim::new_device();
    const std::uint64_t on_host = host().stats().allocated_bytes;
    const mpi::Tensor<int> x(ranks, {1 << 20, 3 << 20});
    const Layout own = Layout::blocks(ranks, x.shape(), {1, 3})
                           .within({{0, 1}, {(1 << 20) - 100, (2 << 20) + 100}});
    const TensorView<int> out = x.write_only(device, own);
    out.copy_from(device, counting(out.shape()));
    const TensorView<int> in =
        x.read(device, own.grown({0, 1}).within({{0, 1}, {1 << 20, 3 << 19}}));
    ranks.synchronize();
    EXPECT_LE(device.stats().peak_bytes, out.size_bytes() + 4096);
    EXPECT_LE(host().stats().allocated_bytes - on_host, 4096);
  });
}

TEST(Distributed, MemoryComesBackAfterAGatherAndStaysFlatUnderASlidingWindow) {
  on_first(6, [](const Communicator& ranks) {
    const std::uint64_t before = host().stats().allocated_bytes;
    const auto held = [&] { return host().stats().allocated_bytes - before; };
    const mpi::Tensor<int> x(ranks, {192, 256});
    const std::uint64_t all = x.shape().size() * sizeof(int);
    const Layout rows = Layout::blocks(ranks, x.shape());
    write_indices(host(), x, rows);
    const Layout everywhere = Layout::replicated(ranks, x.shape());
    for (int top = 0; top < 128; top += 4) {
      const Layout window = everywhere.within({{top, top + 64}});
      EXPECT_EQ(contents(x.read(host(), window)), indices_in(x.shape(), window.box()));
      EXPECT_LE(held(), 2 * all);
    }
    static_cast<void>(x.read(host(), everywhere));
    EXPECT_EQ(held(), all);
    write_indices(host(), x, rows, 1);
    EXPECT_EQ(held(), all / 6);
  });
}

TEST(Distributed, ARankCanScanMoreThanItsBudgetIfItForgetsItsCopies) {
  on_first(4, [](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {256, 256});
    write_indices(host(), x, Layout::blocks(ranks, x.shape()));
    const std::uint64_t own = host().stats().allocated_bytes;
    host().set_memory_budget(own + (96 << 10));
    for (int top = 0; top + 24 <= 256; top += 20) {
      const Layout window = Layout::replicated(ranks, x.shape()).within({{top, top + 24}});
      EXPECT_EQ(contents(x.read(host(), window)), ramp(24 * 256, top * 256));
      x.forget_copies(host());
      EXPECT_EQ(host().stats().allocated_bytes, own);
    }
    host().set_memory_budget(UINT64_MAX);
  });
}

TEST(Distributed, AViewMayBeWrittenAfterOtherElementsAreRead) {
  on_first(2, [](const Communicator& ranks) {
    const mpi::Tensor<int> x(ranks, {8});
    const Layout first = Layout::boxes(ranks, {8}, {{{0, 2}}, {{4, 6}}});
    const Layout second = Layout::boxes(ranks, {8}, {{{2, 4}}, {{6, 8}}});
    write_indices(host(), x, first);
    const TensorView<int> out = x.write_only(host(), second);
    out.copy_from(host(), x.read(host(), Layout::boxes(ranks, {8}, {{{4, 6}}, {{0, 2}}})));
    EXPECT_EQ(contents(x.read(host(), Layout::replicated(ranks, {8}))),
              (Ints{0, 1, 4, 5, 4, 5, 0, 1}));
  });
}

TEST(Distributed, OnlyWorkThatUsesTheHaloWaitsForALateRank) {
  if (!has_thread_multiple()) GTEST_SKIP() << "accesses block below MPI_THREAD_MULTIPLE";
  std::optional<Hold> late;
  TensorView<int> in;
  mpi::Box box;
  on_first(2, [&](const Communicator& ranks) {
    const Stream s = sim::new_device({.pins = true}).new_stream();
    const mpi::Tensor<int> x(ranks, {8, 4});
    const Layout own = Layout::blocks(ranks, x.shape()), halo = own.grown(1);
    write_indices(s, x, own);
    if (ranks.rank() == 1) late.emplace(s);
    add_on(s, x.read_write(s, own), 100);
    in = x.read(s, halo);
    box = halo.box();
    if (ranks.rank() == 1) return;
    const SharedTensor<int> inner({4, 4});
    inner.copy_from(s, in.block(halo.locate(own.box())));
    s.synchronize();
    EXPECT_EQ(contents(inner), ramp(16, 100));
  });
  // The communicator and the tensor have gone by now, and their messages go on.
  meet_outside_ferry();
  late.reset();
  if (!box.empty()) {
    EXPECT_EQ(contents(in), indices_in({8, 4}, box, 100));
  }
}

TEST(Distributed, ALongMessageGoesThroughADeviceInChunks) {
  on_first(2, [](const Communicator& ranks) {
    const Device device = sim::new_device({.max_delay = {}, .pins = true});
    device.set_memory_budget(100 << 20);
    const mpi::Tensor<int> x(ranks, {5, 1 << 22});
    const SharedTensor<int> row = counting({1, 1 << 22});
    const TensorView<int> out = x.write_only(device, Layout::on_rank(ranks, x.shape(), 0));
    for (int i = 0; i < out.shape()[0]; ++i) {
      out.slice(i, i + 1).copy_from(device, row);
      add_on(device, out.block({{i, i + 1}, {9, 10}}), i);
    }
    const TensorView<int> in = x.read(device, Layout::on_rank(ranks, x.shape(), 1));
    ranks.synchronize();
    EXPECT_EQ(ranks.traffic().messages_sent + ranks.traffic().messages_received, 1);
    if (ranks.rank() == 0) return;
    EXPECT_TRUE(in.is_current(device));
    EXPECT_EQ(contents(in.block({{0, 5}, {9, 10}})), ramp(5, 9));
  });
}

TEST(Large, AMessageMayHaveMoreThan2GiB) {
  on_first(2, [](const Communicator& ranks) {
    constexpr std::int64_t kSize = (std::int64_t{1} << 31) + 4099, kStep = 1000003;
    const mpi::Tensor<std::uint8_t> x(ranks, {kSize});
    {
      const auto out = x.write_only(host(), Layout::on_rank(ranks, {kSize}, 1)).write_only(host());
      for (auto i = std::ssize(out) - 1; i >= 0; i -= kStep) out.data()[i] = 1 + i % 251;
    }
    const auto in = x.read(host(), Layout::on_rank(ranks, {kSize}, 0)).read(host());
    for (auto i = std::ssize(in) - 1; i >= 0; i -= kStep) ASSERT_EQ(in.data()[i], 1 + i % 251);
    EXPECT_EQ(ranks.traffic().bytes_received, ranks.rank() == 0 ? kSize : 0);
  });
}

TEST(Guest, TheUsersMessagesAndFerrysDoNotMeet) {
  int value = -1, is_done = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  const Communicator ranks;
  const mpi::Tensor<int> x(ranks, {12});
  write_indices(host(), x, Layout::blocks(ranks, {12}));
  EXPECT_EQ(contents(x.read(host(), Layout::replicated(ranks, {12}))), ramp(12));
  MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  EXPECT_EQ(is_done, 0);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(ranks.local_rank(), ranks.rank());
  EXPECT_FERRY_ERROR(Communicator(MPI_COMM_NULL), kInvalidArgument, "null");
}

TEST(Guest, RanksShareTheCores) {
  if (std::getenv("OMP_NUM_THREADS")) GTEST_SKIP() << "OMP_NUM_THREADS decides";
  const Communicator ranks;
  const int cores = static_cast<int>(std::thread::hardware_concurrency());
  EXPECT_LE(native::thread_count(), std::max(cores / ranks.size(), 1));
}

TEST(Guest, AnotherThreadNeedsAThreadLevel) {
  on_first(2, [](const Communicator& ranks) {
    const auto call = [&] { std::async(std::launch::async, [&] { ranks.synchronize(); }).get(); };
    if (has_thread_multiple()) return call();
    EXPECT_FERRY_ERROR(call(), kUnsupported, "MPI_THREAD_SERIALIZED");
    ranks.synchronize();
  });
}

TEST(Guest, AForkedChildLeavesMpiAlone) {
  std::optional<Communicator> ranks(std::in_place);
  const pid_t child = fork();
  if (child == 0) {
    const bool refuses = throws([&] { ranks->synchronize(); }, ErrorCode::kUnsupported, "forked");
    ranks.reset();
    _exit(refuses ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  ranks->synchronize();
}

TEST(Guest, AGraphRefusesToCaptureMessages) {
  on_first(2, [](const Communicator& ranks) {
    const Stream s = sim::new_device().new_stream();
    const mpi::Tensor<int> x(ranks, {4});
    const auto write = [&] { static_cast<void>(x.write_only(s, Layout::blocks(ranks, {4}))); };
    EXPECT_FERRY_ERROR(Graph::capture(s, write), kInvalidArgument, "distributed tensor");
    ranks.synchronize();
  });
}

}  // namespace
}  // namespace ferry::testing
