#include <thread>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using Tensor = SharedTensor<int>;

std::string here(int line) { return "graph_test.cc:" + std::to_string(line); }

void sum_on(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& sum) {
  const auto [x, y, out] = acquire(stream, read(a), read(b), write_only(sum));
  stream.enqueue([x = x.data(), y = y.data(), out = out.data(), n = out.size()] {
    std::transform(x, x + n, y, out, std::plus());
  });
}

class Graphs : public ::testing::Test {
 protected:
  const Device device = sim::new_device();
  const Stream s = device.new_stream();
  const Tensor x = tensor_of(ramp(1000), "x"), y = tensor_of(Ints(1000, 5), "y");
};

TEST_F(Graphs, GiveFunctionsTheSameAddressesAfterEviction) {
  int calls = 0;
  const Graph graph = Graph::capture(s, [&] {
    ++calls;
    add_on(s, x, 1);
  });
  EXPECT_EQ(device.stats().allocated_bytes, 0);
  std::vector<Tensor> others;
  for (int round = 1; round <= 4; ++round) {
    graph.launch(s);
    round % 2 == 0 ? x.drop(device) : device.set_memory_budget(0);
    device.set_memory_budget(UINT64_MAX);
    EXPECT_EQ(device.stats().allocated_bytes, round % 2 == 0 ? 4096 : 0);
    if (round > 2) device.release_cached_memory();
    fill_on(s, others.emplace_back(Shape{1000}), -round);
    EXPECT_TRUE(contents(x) == ramp(1000, round));
  }
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(contents(others[i]) == Ints(1000, -i - 1));
  EXPECT_EQ(calls, 1);
}

TEST_F(Graphs, ShareAddressesAndKeepOneCopy) {
  for (const Device& on : {device, host()}) {
    const Stream stream = on.new_stream();
    const Tensor z = tensor_of(ramp(100'000));
    add_on(stream, z, 1);
    const std::uint64_t allocated = on.stats().allocated_bytes;
    const Graph one = Graph::capture(stream, [&] { add_on(stream, z, 1); });
    const Graph ten = Graph::capture(stream, [&] { add_on(stream, z, 10); });
    one.launch(stream);
    const void* const address = [&] {
      const auto in = z.read(stream);
      return in.data();
    }();
    const Meter meter(on);
    for (const Graph& graph : {ten, one, ten}) graph.launch(stream);
    const auto in = z.read(stream);
    EXPECT_EQ(in.data(), address);
    EXPECT_EQ(meter.bytes_in(), 0);
    EXPECT_LE(on.stats().allocated_bytes, allocated);
    EXPECT_TRUE(contents(z) == ramp(100'000, 23));
  }
}

TEST_F(Graphs, KeepTheirTensorsAliveAndLetGoOfThem) {
  std::optional<Graph> graph;
  {
    const Tensor constant = tensor_of(Ints(1000, 3));
    graph = Graph::capture(s, [&] { sum_on(s, x, constant, y); });
  }
  graph->launch(s);
  graph.reset();
  EXPECT_TRUE(contents(y) == ramp(1000, 3));
  EXPECT_EQ(device.stats().allocated_bytes, 2 * 4096);
}

TEST_F(Graphs, MoveOnlyWhatTheyReadFromBefore) {
  const Tensor z({1000});
  const Graph graph = Graph::capture(s, [&] {
    fill_on(s, y.slice(0, 600), 1);
    sum_on(s, x, y, z);
  });
  const Meter meter(device);
  graph.launch(s);
  EXPECT_EQ(meter.bytes_in(), 4 * (1000 + 400));
  graph.launch(device);
  assign(x.slice(0, 10), Ints(10, 0));
  graph.launch(s);
  EXPECT_EQ(meter.bytes_in(), 4 * (1000 + 400 + 10));
  EXPECT_EQ(contents(z)[9], 1);
  EXPECT_EQ(contents(z)[999], 1004);
}

TEST_F(Graphs, ReuseTheMemoryOfTemporariesAndNeverSaveThem) {
  constexpr int kCount = 1 << 20;
  const Tensor big = tensor_of(ramp(kCount)), out({kCount});
  const Graph graph = Graph::capture(s, [&] {
    Tensor last = big;
    for (int i = 0; i < 40; ++i) last = last.clone();
    out.copy_from(s, last);
  });
  graph.launch(s);
  EXPECT_LE(device.stats().peak_bytes, 8 * big.size_bytes());
  device.set_memory_budget(0);
  EXPECT_EQ(device.stats().bytes_out, out.size_bytes());
  EXPECT_TRUE(contents(out) == ramp(kCount));
}

TEST_F(Graphs, BringBackATemporaryThatWasEvictedBetweenParts) {
  const Graph graph = Graph::capture(s, [&] {
    const Tensor kept = x.clone();
    // This step needs all the room.
    sum_on(s, x, tensor_of(Ints(1000, 1)), y);
    sum_on(s, kept, y, y);
  });
  device.set_memory_budget(3 * 4096);
  Ints expected = ramp(1000);
  for (int& value : expected) value = 2 * value + 1;
  for (int round = 0; round < 2; ++round) {
    graph.launch(s);
    EXPECT_EQ(contents(y), expected);
  }
}

TEST_F(Graphs, KeepATensorThatEscapesTheCapture) {
  Tensor made;
  const Graph graph = Graph::capture(s, [&] { made = x.clone(); });
  EXPECT_FERRY_ERROR(contents(made), kUninitialized, "");
  assign(x, ramp(1000, 4));
  graph.launch(s);
  EXPECT_TRUE(contents(made) == ramp(1000, 4));
}

TEST_F(Graphs, NameWhatCannotBeCapturedAndLeaveEverythingAsItWas) {
  const Stream other = device.new_stream();
  const auto refused = [&](const std::function<void()>& call, const std::string& text) {
    return throws(
        [&] {
          static_cast<void>(Graph::capture(s, [&] {
            sum_on(s, x, x, y);
            call();
          }));
        },
        ErrorCode::kInvalidArgument, text);
  };
  const std::string read_on_host = "read on native:0 at tensor/" + here(__LINE__ + 1);
  EXPECT_TRUE(refused([&] { y.read(host()).release(); }, read_on_host));
  EXPECT_TRUE(refused([&] { x.write_only(host()).release(); }, here(__LINE__)));
  EXPECT_TRUE(refused([&] { y.read(other).release(); }, here(__LINE__)));
  EXPECT_TRUE(refused([&] { Tensor({1000}).copy_from(other, y); }, here(__LINE__)));
  EXPECT_TRUE(refused([&] { x.drop(device); }, here(__LINE__)));
  EXPECT_TRUE(refused([&] { y.write_back(); }, here(__LINE__)));
  EXPECT_TRUE(refused([&] { static_cast<void>(Graph::capture(other, [] {})); }, here(__LINE__)));
  EXPECT_TRUE(refused([&] { y.discard(); }, "discard after the call at"));
  EXPECT_TRUE(refused([&] { s.synchronize(); }, "Stream::synchronize after the call at"));
  EXPECT_TRUE(refused([&] { s.record(); }, "Stream::record"));
  EXPECT_TRUE(refused([&] { when_done(s); }, "when_done"));
  EXPECT_TRUE(refused([&] { device.synchronize(); }, "Device::synchronize"));
  EXPECT_TRUE(refused([&] { static_cast<void>(x.read(s).retain()); }, "cannot be retained"));
  EXPECT_TRUE(refused([&] { y.write_only(s).release(); }, "no function or launch"));
  Access<const int> escaped;
  EXPECT_TRUE(refused([&] { escaped = x.read(s); }, "must end on this thread"));
  escaped.release();
  EXPECT_THROW(static_cast<void>(Graph::capture(s,
                                                [&] {
                                                  const auto out = y.write_only(s);
                                                  throw std::domain_error("planted");
                                                })),
               std::domain_error);

  EXPECT_EQ(device.stats().allocated_bytes, 0);
  EXPECT_TRUE(contents(y) == Ints(1000, 5));
  add_on(s, x, 1);
  EXPECT_TRUE(contents(x) == ramp(1000, 1));
}

TEST_F(Graphs, RefuseTheCallingThreadsOwnUseOfElements) {
  const auto fill = [&] {
    const auto out = x.write_only(host());
    std::ranges::fill(out.span(), 0);
  };
  EXPECT_FERRY_ERROR(Graph::capture(host(), fill), kInvalidArgument, here(__LINE__ - 3));
  EXPECT_TRUE(contents(x) == ramp(1000));
  const Graph graph = Graph::capture(host(), [&] { add_on(host(), x, 2); });
  graph.launch(host());
  EXPECT_TRUE(contents(x) == ramp(1000, 2));
}

TEST_F(Graphs, LetOtherWorkRunDuringACapture) {
  const Tensor elsewhere = tensor_of(ramp(10));
  const Graph graph = Graph::capture(s, [&] {
    sum_on(s, x, tensor_of(Ints(1000, 2)), y);
    EXPECT_TRUE(contents(x) == ramp(1000));
    std::jthread([&] { add_on(s, elsewhere, 1); }).join();
    EXPECT_EQ(contents(elsewhere), ramp(10, 1));
  });
  graph.launch(s);
  EXPECT_TRUE(contents(y) == ramp(1000, 2));
  EXPECT_EQ(contents(elsewhere), ramp(10, 1));
}

TEST_F(Graphs, FailAsAnAccessDoes) {
  const Tensor unwritten({1000}, "unwritten");
  const Graph graph = Graph::capture(s, [&] {
    add_on(s, x, 1);
    sum_on(s, x, unwritten, y);
  });
  for (const std::uint64_t budget : {UINT64_MAX, std::uint64_t{3 * 4096}}) {
    device.set_memory_budget(budget);
    EXPECT_FERRY_ERROR(graph.launch(s), kUninitialized, "'unwritten'");
  }
  assign(unwritten, ramp(1000));
  EXPECT_FERRY_ERROR(graph.launch(host()), kInvalidArgument, "captured on " + device.name());
  {
    const auto in_the_way = y.read(host());
    EXPECT_FERRY_ERROR(graph.launch(s), kAccessConflict, "'y'");
  }
  device.set_memory_budget(2 * 4096);
  EXPECT_FERRY_ERROR(graph.launch(s), kOutOfMemory, "set before the capture");
  EXPECT_TRUE(contents(x) == ramp(1000));
  EXPECT_FERRY_ERROR(Graph::capture(s, [&] { sum_on(s, x, unwritten, y); }), kOutOfMemory,
                     "no room");
  const auto twice = [&] {
    const auto first = x.read(s);
    add_on(s, x, 1);
  };
  EXPECT_FERRY_ERROR(Graph::capture(s, twice), kAccessConflict, "is in the way");
}

TEST_F(Graphs, WaitForEventsAndTakeOtherGraphs) {
  const Stream other = device.new_stream();
  Hold hold(other);
  const Event event = other.record();
  const Graph inner = Graph::capture(s, [&] {
    s.wait(event);
    y.copy_from(s, x.clone());
    add_on(s, x, 1);
  });
  const Graph outer = Graph::capture(s, [&] {
    for (int i = 0; i < 3; ++i) inner.launch(s);
  });
  outer.launch(s);
  const Event end = s.record();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(end.query());
  hold.release();
  EXPECT_TRUE(contents(x) == ramp(1000, 3));
  EXPECT_TRUE(contents(y) == ramp(1000, 2));
  Graph::capture(s, [] {}).launch(s);
}

TEST_F(Graphs, KeepTwoWrapsOfOneMemoryCoherent) {
  Ints memory = ramp(1000);
  const auto wrap = [&] {
    return wrap_memory(host(), {memory.data(), dtype_of<int>, {1000}}).as<int>();
  };
  const Tensor first = wrap(), second = wrap();
  const Graph graph = Graph::capture(s, [&] {
    add_on(s, first, 1);
    add_on(s, second, 10);
    y.copy_from(s, first);
  });
  for (int i = 0; i < 2; ++i) graph.launch(s);
  EXPECT_TRUE(contents(y) == ramp(1000, 22));
}

TEST_F(Graphs, AreOneAccessToOtherThreadsEvenInParts) {
  std::vector<Tensor> all(6);
  for (Tensor& each : all) each = tensor_of(Ints(1000, 0));
  for (const std::uint64_t budget : {UINT64_MAX, std::uint64_t{4 * 4096}}) {
    device.set_memory_budget(budget);
    const Graph graph = Graph::capture(s, [&] {
      for (const Tensor& each : all) add_on(s, each, 1);
    });
    const int start = contents(all[0])[0];
    {
      const auto launch_often = [&] {
        const Stream own = device.new_stream();
        for (int i = 0; i < 20; ++i) graph.launch(own);
      };
      const std::jthread one(launch_often), two(launch_often);
      for (int i = 0; i < 20; ++i) {
        const auto [first, last] = acquire(host(), read(all.front()), read(all.back()));
        EXPECT_EQ(first.data()[0], last.data()[999]);
      }
    }
    for (const Tensor& each : all) EXPECT_TRUE(contents(each) == Ints(1000, start + 40));
  }
}

class GraphsUnderABudget : public ::testing::TestWithParam<int> {
 protected:
  static constexpr int kCount = 1 << 15, kWeights = 24;
  static constexpr std::size_t kBytes = sizeof(int) * kCount;

  /// Sums the weights, which are tensors or slices of one.
  Graph capture_sweep(bool are_slices) {
    const Tensor whole = tensor_of(Ints(kCount * kWeights, 1));
    return Graph::capture(s, [&] {
      fill_on(s, total, 0);
      for (int i = 0; i < kWeights; ++i) {
        const Tensor weights =
            are_slices ? whole.slice(i * kCount, (i + 1) * kCount) : tensor_of(Ints(kCount, 1));
        const Tensor staged({kCount});
        GetParam() == 0 ? sum_on(s, total, weights, total)
                        : (staged.copy_from(s, weights), sum_on(s, total, staged, total));
      }
    });
  }

  const Device device = sim::new_device({.max_delay = {}});
  const Stream s = device.new_stream();
  const Tensor total{{kCount}};
};
INSTANTIATE_TEST_SUITE_P(, GraphsUnderABudget, ::testing::Values(0, 1));

TEST_P(GraphsUnderABudget, UploadLittleMoreThanDoesNotFit) {
  constexpr std::size_t kRoom = 14;
  device.set_memory_budget(kRoom * kBytes);
  for (const bool are_slices : {false, true}) {
    const Graph graph = capture_sweep(are_slices);
    for (int i = 0; i < 2; ++i) graph.launch(s);
    const Meter meter(device);
    graph.launch(s);
    // Besides the weights, there are the total, a temporary and the upload that runs ahead.
    EXPECT_LE(meter.bytes_in(), (kWeights - kRoom + 5) * kBytes);
    EXPECT_EQ(meter.bytes_out(), 0);
    EXPECT_TRUE(contents(total) == Ints(kCount, kWeights));
  }
  EXPECT_LE(device.stats().peak_bytes, kRoom * kBytes);
}

TEST_P(GraphsUnderABudget, ThatTakeTurnsUploadNothingForTheOtherToEvict) {
  device.set_memory_budget(8 * kBytes);
  const Graph one = capture_sweep(false), other = capture_sweep(false);
  for (const Graph& graph : {one, other, one, other}) graph.launch(s);
  const Meter meter(device);
  for (const Graph& graph : {one, other}) graph.launch(s);
  EXPECT_LE(meter.bytes_in(), kBytes * kWeights * 2);
  EXPECT_TRUE(contents(total) == Ints(kCount, kWeights));
}

TEST_P(GraphsUnderABudget, GiveUpOnlyTheRoomThatOthersHold) {
  const auto uploaded = [&](std::size_t room, std::size_t taken) {
    device.set_memory_budget(room * kBytes);
    const Tensor other = tensor_of(Ints(taken * kCount, 0));
    const std::shared_ptr<void> held = other.read(s).retain();
    const Graph graph = capture_sweep(false);
    for (int i = 0; i < 4; ++i) graph.launch(s);
    const Meter meter(device);
    graph.launch(s);
    EXPECT_TRUE(contents(total) == Ints(kCount, kWeights));
    return meter.bytes_in();
  };
  EXPECT_EQ(uploaded(21, 1), uploaded(20, 0));
  EXPECT_EQ(uploaded(30, 20), uploaded(10, 0));
}

TEST_P(GraphsUnderABudget, FollowTheBudgetAndWhatOthersHold) {
  const Graph graph = capture_sweep(false);
  const Tensor other = tensor_of(Ints(4 * kCount, 0));
  for (const std::size_t room : {100, 8, 3, 30, 8}) {
    device.set_memory_budget(room * kBytes);
    const std::shared_ptr<void> held = room >= 8 ? other.read(s).retain() : nullptr;
    for (int i = 0; i < 3; ++i) {
      graph.launch(s);
      EXPECT_LE(device.stats().allocated_bytes, room * kBytes);
      EXPECT_TRUE(contents(total) == Ints(kCount, kWeights)) << room;
    }
  }
}

TEST_P(GraphsUnderABudget, LeaveRoomForEachOthersParts) {
  device.set_memory_budget(4 * kBytes);
  const auto count_up = [&] {
    const Stream own = device.new_stream();
    std::vector<Tensor> all(6);
    std::ranges::generate(all, [] { return tensor_of(Ints(kCount, 0)); });
    const Graph graph = Graph::capture(own, [&] {
      for (int round = 0; round < 2; ++round) {
        for (const Tensor& x : all) GetParam() == 0 ? add_on(own, x, 1) : fill_on(own, x, 20);
      }
    });
    for (int i = 0; i < 10; ++i) EXPECT_NO_THROW(graph.launch(own));
    for (const Tensor& x : all) EXPECT_TRUE(contents(x) == Ints(kCount, 20));
  };
  const std::array threads{std::jthread(count_up), std::jthread(count_up), std::jthread(count_up),
                           std::jthread(count_up)};
}

TEST_F(Graphs, GiveTheMemoryOfATemporaryToALargerOne) {
  constexpr std::size_t kLargest = 1 << 18;
  device.set_memory_budget(64 * kLargest);
  const Graph graph = Graph::capture(s, [&] {
    for (std::size_t bytes = kLargest / 64; bytes <= kLargest; bytes += kLargest / 64) {
      const Tensor temporary({bytes / sizeof(int)});
      temporary.slice(0, 1000).copy_from(s, x);
      y.copy_from(s, temporary.slice(0, 1000));
    }
  });
  graph.launch(s);
  EXPECT_EQ(contents(y), ramp(1000));
  EXPECT_LT(device.stats().peak_bytes, 3 * kLargest);
}

TEST_F(Graphs, KeepTilesAndTheirHalosInOnePlace) {
  constexpr int kSide = 258, kTile = 32;
  const Tensor a = tensor_of(ramp(kSide * kSide)).reshaped({kSide, kSide}), b = a.clone();
  device.set_memory_budget(a.size_bytes() * 7 / 4);
  const Graph graph = Graph::capture(s, [&] {
    for (const auto& [from, to] : {std::pair(a, b), {b, a}}) {
      for (int i = 1; i < kSide - 1; i += kTile) {
        for (int j = 1; j < kSide - 1; j += kTile) {
          to.block({{i, i + kTile}, {j, j + kTile}})
              .copy_from(s, from.block({{i - 1, i - 1 + kTile}, {j, j + kTile}}));
        }
      }
    }
  });
  for (int i = 0; i < 2; ++i) graph.launch(s);
  const Meter meter(device);
  graph.launch(s);
  EXPECT_LT(meter.bytes_in() + meter.bytes_out(), 2 * a.size_bytes());
  EXPECT_EQ(contents(a)[100 * kSide + 7], 94 * kSide + 7);
}

TEST_F(Graphs, NameTheCallThatReadsWhatNobodyWrote) {
  const Tensor unwritten({1000});
  const int line = __LINE__ + 3;
  const Graph graph = Graph::capture(s, [&] {
    y.copy_from(s, x);
    y.copy_from(s, unwritten);
  });
  EXPECT_FERRY_ERROR(graph.launch(s), kUninitialized, "captured at tensor/" + here(line));
}

TEST_F(Graphs, DoNotDiscardDuringACapture) {
  EXPECT_FERRY_ERROR(Graph::capture(s, [&] { x.discard(); }), kInvalidArgument, "discard");
  EXPECT_EQ(contents(x), ramp(1000));
}

TEST(GraphsOnAnOldBackend, NeedNothingNewOfIt) {
  for (const bool reaches_itself : {true, false}) {
    const Device device = fake_device(
        {.streams = FakeOptions::Streams::kHostFunctions, .reaches_itself = reaches_itself});
    const Tensor x = tensor_of(ramp(64)), y({64});
    add_on(device, x, 1);
    const Graph graph = Graph::capture(device, [&] {
      add_on(device, x, 1);
      launch(device, device.compile("").kernel("add"), {1, 64}, read_write(x), 10);
      y.copy_from(device, x);
    });
    for (int round = 1; round <= 3; ++round) {
      graph.launch(device);
      EXPECT_EQ(contents(y), ramp(64, 1 + 11 * round));
      x.drop(device);
    }
  }
}

}  // namespace
}  // namespace ferry::testing
