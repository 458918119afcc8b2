// Fails each backend call, and each allocation on the host, of several scenarios in turn.
#include <atomic>

#include "tests/support/count_allocations.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

constexpr int kRows = 60;
constexpr int kColumns = 100;
constexpr int kCount = kRows * kColumns;
using Tensor = SharedTensor<int>;
using Matrix = TensorView<int>;

struct Scene {
  explicit Scene(const sim::Options& options) : device(sim::new_device(options)) {
    assign(precious, ramp(kCount, -1));
    add_on(device, precious, 1);
    device.synchronize();
  }

  const Device device;
  const Device other = sim::new_device({.max_delay = {}});
  const Tensor input = tensor_of(ramp(kCount), "input");
  const Tensor precious{{kCount}, "precious"};  // Current on the device alone.
  const Tensor output{{kCount}, "output"};
};

void add_up(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& sum) {
  const auto [x, y, out] = acquire(stream, read(a), read(b), write_only(sum));
  stream.enqueue([x = x.data(), y = y.data(), out = out.data(), n = out.size()] {
    std::transform(x, x + n, y, out, std::plus());
  });
}

/// Each leaves input + precious in the output, and can be run again.
using Scenario = void (*)(const Scene&);

void round_trip(const Scene& s) { add_up(s.device.new_stream(), s.input, s.precious, s.output); }

void across_streams_and_devices(const Scene& s) {
  const Tensor zero({kCount});
  const Tensor half({kCount});
  fill_on(host().new_stream(), zero, 0);
  add_up(s.device.new_stream(), zero, s.input, half);
  add_up(s.other.new_stream(), half, s.precious, s.output);
  touch(s.output, s.device.new_stream());
}

void in_windows(const Scene& s) {
  const Stream stream = s.device.new_stream();
  s.device.set_memory_budget(sizeof(int) * kCount + 4096);
  for (int at = 0; at < kCount; at += kCount / 3) {
    const auto part = [&](const Tensor& whole) { return whole.slice(at, at + kCount / 3); };
    add_up(stream, part(s.input), part(s.precious), part(s.output));
  }
}

void with_housekeeping(const Scene& s) {
  s.input.prefetch(s.device.new_stream());
  add_up(s.device.new_stream(), s.input.clone(), s.precious.clone(), s.output);
  s.precious.drop(s.device);
  s.output.drop(s.device);
}

Matrix matrix(const Tensor& tensor) { return tensor.reshaped({kRows, kColumns}); }

/// One of the four tiles, with `halo` more rows and columns towards the others.
Matrix tile(const Matrix& whole, int which, int halo = 0) {
  const auto half = [&](int extent, bool second) {
    return second ? Interval(extent / 2 - halo, extent) : Interval(0, extent / 2 + halo);
  };
  return whole.block({half(kRows, which / 2 != 0), half(kColumns, which % 2 != 0)});
}

/// Element (i, j) of an access to a matrix, for enqueued work.
template <class T>
auto indexer(const Access<T>& access) {
  return [data = access.data(), down = access.stride(0), across = access.stride(1)](
             std::int64_t i, std::int64_t j) -> T& { return data[i * down + j * across]; };
}

/// sum = a + b + amount.
void add_matrices(const Stream& stream, const Matrix& a, const Matrix& b, const Matrix& sum,
                  int amount = 0) {
  const auto [x, y, out] = acquire(stream, read(a), read(b), write_only(sum));
  stream.enqueue([x = indexer(x), y = indexer(y), out = indexer(out), shape = sum.shape(), amount] {
    for (std::int64_t i = 0; i < shape[0]; ++i) {
      for (std::int64_t j = 0; j < shape[1]; ++j) out(i, j) = x(i, j) + y(i, j) + amount;
    }
  });
}

/// The input is a ramp, so each of its elements follows from a diagonal neighbour. At a tile's
/// inner edges, that neighbour is in the halo, and was last written on the other device.
void tiles_and_halos(const Scene& s) {
  const std::array streams{s.device.new_stream(), s.other.new_stream()};
  const auto owner = [&](int which) { return streams[which == 1 || which == 2 ? 1 : 0]; };
  const Matrix dealt = Tensor({kRows, kColumns});
  for (int i = 0; i < 4; ++i) tile(dealt, i).copy_from(owner(i), tile(matrix(s.input), i));
  for (int i = 0; i < 4; ++i) {
    const Matrix with_halo = tile(dealt, i, 1);
    with_halo.prefetch(owner(i));
    const int down = i / 2 == 0 ? 1 : -1;
    const int across = i % 2 == 0 ? 1 : -1;
    const auto shifted = [](int step, int extent) {
      return step == 1 ? Interval(1, extent + 1) : Interval(0, extent);
    };
    const Matrix neighbours =
        with_halo.block({shifted(down, kRows / 2), shifted(across, kColumns / 2)});
    add_matrices(owner(i), neighbours, tile(matrix(s.precious), i), tile(matrix(s.output), i),
                 -down * kColumns - across);
  }
}

void with_copies(const Scene& s) {
  const Stream stream = s.device.new_stream();
  const Matrix transposed = Tensor({kColumns, kRows});
  transposed.copy_from(s.other.new_stream(), matrix(s.precious).permute({1, 0}));
  // The second copy shifts by one column, so its source and target overlap.
  const Matrix wide = Tensor({kRows, kColumns + 1});
  const Matrix left = wide.block({{0, kRows}, {0, kColumns}});
  const Matrix right = wide.block({{0, kRows}, {1, kColumns + 1}});
  left.copy_from(stream, transposed.permute({1, 0}));
  right.copy_from(stream, left);
  const Matrix sum = Tensor({kRows, kColumns});
  add_matrices(stream, matrix(s.input), right, sum);
  matrix(s.output).copy_from(host().new_stream(), sum);
}

/// The memory makes several trips each way, since only repeated trips pin it.
template <Pinning kPinning>
void through_strided_memory(const Scene& s) {
  constexpr std::array<std::int64_t, 2> kStrides{kColumns + 7, 1};
  const auto memory = std::make_shared<Ints>(kRows * kStrides[0]);
  External external{memory->data(), dtype_of<int>, {kRows, kColumns}, false, memory};
  if (kPinning == Pinning::kAllowed) external.pinnable = std::as_bytes(std::span(*memory));
  const Matrix strided = wrap_strided(host(), std::move(external), kStrides).as<int>();
  const Stream stream = s.device.new_stream();
  for (int trip = 0; trip < 3; ++trip) {
    strided.copy_from(stream, matrix(s.precious));
    strided.write_back();
    strided.drop(s.device);
    add_matrices(stream, matrix(s.input), strided, matrix(s.output));
  }
}

/// The budget holds little more than one strip's operands, so `precious` and then each strip of the
/// output must be written back to make room for the next.
void with_write_backs(const Scene& s) {
  constexpr int kStrip = kColumns / 5;
  const std::array streams{s.device.new_stream(), s.device.new_stream()};
  s.device.set_memory_budget(sizeof(int) * kCount + 256);
  for (int at = 0; at < kColumns; at += kStrip) {
    const auto strip = [&](const Tensor& whole) {
      return matrix(whole).block({{0, kRows}, {at, at + kStrip}});
    };
    add_matrices(streams[at / kStrip % 2], strip(s.input), strip(s.precious), strip(s.output));
  }
}

/// With functions, whose addresses are fixed, and with copies through a temporary.
void as_a_graph(const Scene& s) {
  const Stream stream = s.device.new_stream();
  const Graph graph = Graph::capture(stream, [&] {
    const Tensor sum({kCount});
    add_up(stream, s.input.clone(), s.precious, sum);
    s.output.copy_from(stream, sum.clone());
  });
  graph.launch(stream);
  s.precious.drop(s.device);
  graph.launch(s.device.new_stream());
}

void as_a_graph_in_parts(const Scene& s) {
  constexpr int kSlice = kCount / 2;
  const Stream stream = s.device.new_stream();
  s.device.set_memory_budget(2 * sizeof(int) * kCount + 4096);
  const Graph graph = Graph::capture(stream, [&] {
    for (int at = 0; at < kCount; at += kSlice) {
      const auto part = [&](const Tensor& whole) { return whole.slice(at, at + kSlice); };
      add_up(stream, at == 0 ? part(s.input).clone() : part(s.input), part(s.precious),
             part(s.output));
    }
  });
  for (int i = 0; i < 2; ++i) graph.launch(stream);
}

void expect_planted(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    const std::string text = error.what();
    const auto says = [&](const char* cause) { return text.find(cause) != std::string::npos; };
    EXPECT_TRUE(says("simulated failure") || says("bad_alloc") || says("out of memory")) << text;
  }
}

/// Hears of the failures that nobody has asked about.
void settle(const Device& device) {
  for (int streams = 0; streams < 20; ++streams) {
    try {
      return device.synchronize();
    } catch (const Error&) {
      expect_planted(std::current_exception());
    }
  }
  ADD_FAILURE() << device.name() << " does not recover";
}

/// The scenario, whether the device pins, and whether it has pitched copies.
class FaultSweep : public ::testing::TestWithParam<std::tuple<Scenario, bool, bool>> {
 protected:
  /// `arm(device, n)` plants the fault, and `disarm(device)` says whether it struck.
  template <class Arm, class Disarm>
  void sweep(Arm arm, Disarm disarm) {
    const auto [scenario, pins, pitched] = GetParam();
    const sim::Options options{.max_delay = {}, .pins = pins, .pitched = pitched};
    const Ints expected = [] {
      Ints sums = ramp(kCount);
      for (int& sum : sums) sum *= 2;
      return sums;
    }();
    std::uint64_t n = 1;
    for (bool struck = true; struck && !HasFailure(); ++n) {
      SCOPED_TRACE(n);
      host().release_cached_memory();
      std::optional<Scene> scene(std::in_place, options);
      const Device device = scene->device;
      bool right = true;
      std::exception_ptr failure;
      arm(device, n);
      try {
        scenario(*scene);
        const auto result = scene->output.read(host());
        right = std::ranges::equal(result.span(), expected);
      } catch (...) {
        failure = std::current_exception();
      }
      struck = disarm(device);
      EXPECT_TRUE(right);
      expect_planted(failure);

      for (const Device& each : {device, scene->other, host()}) settle(each);
      EXPECT_TRUE(contents(scene->input) == ramp(kCount));
      EXPECT_TRUE(contents(scene->precious.clone()) == ramp(kCount));
      scenario(*scene);
      EXPECT_TRUE(contents(scene->output) == expected);
      for (const Tensor* tensor : {&scene->input, &scene->precious, &scene->output})
        tensor->discard();  // None is locked.
      scene.reset();
      EXPECT_EQ(device.stats().allocated_bytes, 0);
    }
    EXPECT_GT(n, 5);
  }
};
INSTANTIATE_TEST_SUITE_P(Tensors, FaultSweep,
                         ::testing::Combine(::testing::Values(round_trip,
                                                              across_streams_and_devices,
                                                              in_windows, with_housekeeping),
                                            ::testing::Bool(), ::testing::Values(true)));
INSTANTIATE_TEST_SUITE_P(Graphs, FaultSweep,
                         ::testing::Combine(::testing::Values(as_a_graph, as_a_graph_in_parts),
                                            ::testing::Bool(), ::testing::Values(true)));
INSTANTIATE_TEST_SUITE_P(
    Views, FaultSweep,
    ::testing::Combine(::testing::Values(tiles_and_halos, with_copies,
                                         through_strided_memory<Pinning::kNever>,
                                         through_strided_memory<Pinning::kAllowed>,
                                         with_write_backs),
                       ::testing::Bool(), ::testing::Bool()));

TEST_P(FaultSweep, EveryBackendCall) {
  for (const sim::Failure failure : {sim::Failure::kAtOnce, sim::Failure::kLater}) {
    std::uint64_t due = 0;
    sweep(
        [&](const Device& device, std::uint64_t n) {
          due = sim::calls(device) + n;
          sim::fail_nth(device, n, sim::Call::kAny, failure);
        },
        [&](const Device& device) {
          sim::fail_nth(device, 0);
          return sim::calls(device) >= due;
        });
  }
}

TEST_P(FaultSweep, EveryHostAllocation) {
  sweep([](const Device&, std::uint64_t n) { fail_allocation(n); },
        [](const Device&) { return fail_allocation(0) == 0; });
}

/// Pieces of equal size, which are separate tensors or strips of one matrix.
std::vector<Matrix> make_pieces(int count, int columns, bool separate) {
  const Matrix whole = Tensor({kRows, count * columns});
  std::vector<Matrix> pieces(count);
  for (int i = 0; i < count; ++i) {
    pieces[i] = separate ? Tensor({kRows, columns})
                         : whole.block({{0, kRows}, {i * columns, (i + 1) * columns}});
  }
  return pieces;
}

/// Returns the point after the work, which starts late, so that write-backs queue up behind it.
Event number_on(const Stream& stream, const Matrix& piece, int first) {
  delay(stream, std::chrono::milliseconds(1));
  const auto out = piece.write_only(stream);
  stream.enqueue([out = indexer(out), columns = piece.shape()[1], first] {
    for (int i = 0; i < kRows * columns; ++i) out(i / columns, i % columns) = first + i;
  });
  return stream.record();
}

bool is_numbered(const Matrix& piece, int first) {
  const auto in = piece.read(host());
  const std::int64_t columns = piece.shape()[1];
  for (int i = 0; i < kRows * columns; ++i) {
    if (indexer(in)(i / columns, i % columns) != first + i) return false;
  }
  return true;
}

/// Whether `action` ran to its end. Only the planted fault may stop it.
bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    expect_planted(std::current_exception());
    return false;
  }
}

/// Whether the device pins, whether the pieces are separate tensors, and when the copy fails.
using WriteBackSweep = ::testing::TestWithParam<std::tuple<bool, bool, sim::Failure>>;
INSTANTIATE_TEST_SUITE_P(, WriteBackSweep,
                         ::testing::Combine(::testing::Bool(), ::testing::Bool(),
                                            ::testing::Values(sim::Failure::kAtOnce,
                                                              sim::Failure::kLater)));

// Nothing is uploaded, so the copy that fails is always a write-back. Work that was to reuse its
// memory may fail with it, but whatever was computed must survive.
TEST_P(WriteBackSweep, LosesNothingThatWasComputed) {
  constexpr int kPieces = 8;
  constexpr int kHeld = 2;
  constexpr int kWidth = 16;
  const auto [pins, separate, failure] = GetParam();
  std::uint64_t n = 1;
  for (bool struck = true; struck && !HasFailure(); ++n) {
    SCOPED_TRACE(n);
    const Device device = sim::new_device({.max_delay = {}, .pins = pins});
    device.set_memory_budget(sizeof(int) * kRows * kWidth * kHeld);
    std::vector<Matrix> pieces = make_pieces(kPieces, kWidth, separate);
    std::vector<std::optional<Event>> numbered(kPieces);
    sim::fail_nth(device, n, sim::Call::kCopy, failure);
    for (int i = 0; i < kPieces; ++i)
      succeeds([&] { numbered[i] = number_on(device.new_stream(), pieces[i], i * kCount); });
    sim::fail_nth(device, 0);
    struck = sim::calls(device, sim::Call::kCopy) >= n;

    // A read that comes before the failure is known may be told of it, but is never wrong.
    if (n % 2 == 0) {
      for (int i = 0; i < kPieces; ++i) {
        if (numbered[i]) succeeds([&] { EXPECT_TRUE(is_numbered(pieces[i], i * kCount)) << i; });
      }
    }
    for (const Device& each : {device, host()}) settle(each);
    int computed = 0;
    for (int i = 0; i < kPieces; ++i) {
      if (numbered[i] && succeeds([&] { numbered[i]->synchronize(); })) {
        ++computed;
      } else {
        number_on(device.new_stream(), pieces[i], i * kCount);
      }
    }
    EXPECT_GE(computed, struck ? kHeld : kPieces);
    for (int i = 0; i < kPieces; ++i) EXPECT_TRUE(is_numbered(pieces[i], i * kCount)) << i;
    pieces.clear();
    EXPECT_EQ(device.stats().allocated_bytes, 0);
  }
  EXPECT_GT(n, kPieces - kHeld);
}

/// Whether the device pins, and which call fails later. An event is the only witness of the work
/// before it, so a failed `kRecord` may take that work along, and is left out.
using SurvivorSweep = ::testing::TestWithParam<std::tuple<bool, sim::Call>>;
INSTANTIATE_TEST_SUITE_P(, SurvivorSweep,
                         ::testing::Combine(::testing::Bool(),
                                            ::testing::Values(sim::Call::kCopy, sim::Call::kEnqueue,
                                                              sim::Call::kWait)));

// Each round writes a new tensor on one stream, and then moves data about. Whatever write has run
// must be readable afterwards, and at most one clone may be lost with the fault.
TEST_P(SurvivorSweep, EveryWriteThatRanIsReadable) {
  constexpr int kRounds = 6;
  const auto [pins, call] = GetParam();
  std::uint64_t n = 1;
  for (bool struck = true; struck && !HasFailure(); ++n) {
    SCOPED_TRACE(n);
    const Scene scene({.pins = pins});
    const Stream stream = scene.device.new_stream();
    std::array<Tensor, kRounds> written;
    std::array<std::atomic<bool>, kRounds> has_run{};
    std::vector<Tensor> clones;
    const std::uint64_t due = sim::calls(scene.device, call) + n;
    sim::fail_nth(scene.device, n, call, sim::Failure::kLater);
    for (int i = 0; i < kRounds; ++i) {
      succeeds([&] {
        const auto out = (written[i] = Tensor({kCount})).write_only(stream);
        stream.enqueue([data = out.data(), i, &has_run] {
          std::fill_n(data, kCount, i);
          has_run[i] = true;
        });
      });
      succeeds([&] {
        const Tensor visitor({kCount});
        fill_on(i % 2 == 0 ? host().default_stream() : scene.other.new_stream(), visitor, 1);
        touch(visitor, stream);
      });
      if (i % 3 == 0) succeeds([&] { written[i].prefetch(host()); });
      succeeds([&] { clones.push_back(scene.precious.clone()); });
    }
    sim::fail_nth(scene.device, 0);
    struck = sim::calls(scene.device, call) >= due;

    for (const Device& each : {scene.device, scene.other, host()}) settle(each);
    for (int i = 0; i < kRounds; ++i) {
      EXPECT_TRUE(has_run[i] ? contents(written[i]) == Ints(kCount, i) : struck) << i;
    }
    const auto survivors = std::ranges::count_if(clones, [](const Tensor& clone) {
      return succeeds([&] { EXPECT_TRUE(contents(clone) == ramp(kCount)); });
    });
    EXPECT_GE(survivors, kRounds - struck);
  }
  EXPECT_GT(n, 3);
}

}  // namespace
}  // namespace ferry::testing
