// Formulas, reductions and row operations whose operands are larger than the device's budget.
#include <thread>

#include "ferry/ops/detail/room.h"
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

constexpr std::uint64_t kBudget = 96 << 10;

class Pieces : public Drawn {
 protected:
  void SetUp() override {
    if (device.is_host()) GTEST_SKIP() << "the host holds every operand anyway";
    device.set_memory_budget(kBudget);
  }
  void TearDown() override { device.set_memory_budget(UINT64_MAX); }

  /// The host is the reference, since it never works in pieces.
  void expect_as_on_host(DType dtype, const Extents& shape, double scale,
                         const std::function<void(const Stream&, const AnyView&)>& work) {
    const AnyView here = output(dtype, shape), there = output(dtype, shape);
    work(s, there);
    work(host(), here);
    EXPECT_TRUE(matches(there, contents_of(here), scale));
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Pieces);

TEST_P(Pieces, AFormulaMovesEachByteOnce) {
  const Extents shape{301, 400};
  const Array a = array(DType::kFloat32, shape), b = array(DType::kFloat32, shape),
              c = array(DType::kFloat32, {400});
  const Meter meter(device);
  expect_as_on_host(DType::kFloat32, shape, 1, [&](const Stream& on, const AnyView& y) {
    ops::assign(on, y, tanh(a.view * b.view + c.view) + ops::uniform(3));
  });
  EXPECT_EQ(meter.bytes_in(), 2 * a.view.size_bytes() + c.view.size_bytes());
  EXPECT_EQ(meter.bytes_out(), a.view.size_bytes());
}

TEST_P(Pieces, InPlaceAndOverlapping) {
  Array x = array(DType::kFloat32, {50'001});
  ops::assign(s, x.view, x.view * 2);
  ops::assign(s, x.view.slice(1, 50'001), x.view.slice(0, 50'000));
  EXPECT_TRUE(matches(x.view, tabulate({50'001}, [&](const Extents& i) {
                        return 2 * x.values[std::max<std::int64_t>(i[0] - 1, 0)];
                      })));
}

TEST_P(Pieces, ReductionsAlongAnyAxes) {
  draw([&] {
    Extents shape = extents(between(1, 3), 2e4);
    shape[between(0, std::ssize(shape) - 1)] *=
        60'000 / static_cast<std::int64_t>(Shape(shape).size());
    Extents kept = shape;
    for (std::int64_t& extent : kept) extent = between(0, 1) == 0 ? 1 : extent;
    const Array x = array(DType::kFloat32, shape);
    SCOPED_TRACE(to_string(Shape(shape)));
    if (between(0, 1) == 0) {
      expect_as_on_host(DType::kFloat32, kept, 1,
                        [&](const Stream& on, const AnyView& y) { ops::mean(on, x.view, y); });
    } else {
      expect_as_on_host(DType::kInt64, kept, 1, [&](const Stream& on, const AnyView& y) {
        ops::argmax(on, floor(x.view * 50), y);
      });
    }
  });
}

TEST_P(Pieces, RowsThatAreShortOrLargerThanTheBudget) {
  for (const Extents& shape : {Extents{700, 100}, {2, 40'000}}) {
    const Array x = array(DType::kFloat32, shape), gain = array(DType::kFloat32, {shape[1]});
    expect_as_on_host(DType::kFloat32, shape, 1,
                      [&](const Stream& on, const AnyView& y) { ops::log_softmax(on, x.view, y); });
    if (device.hardware().backend == "opencl") continue;
    const Array labels = array(DType::kInt64, {shape[0]}, 0, 99);
    expect_as_on_host(DType::kFloat32, {}, 10, [&](const Stream& on, const AnyView& loss) {
      ops::cross_entropy(on, x.view, labels.view, loss);
    });
    expect_as_on_host(
        DType::kFloat32, {shape[1]}, 100, [&](const Stream& on, const AnyView& dgain) {
          ops::layer_norm_gradient(on, x.view, gain.view, x.view, output(DType::kFloat32, shape),
                                   dgain, output(DType::kFloat32, {shape[1]}));
        });
  }
}

TEST_P(Pieces, ThreadsShareABudget) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Stream own = device.new_stream();
      const AnyTensor x(DType::kFloat32, {100'000}), y(DType::kFloat32, {100'000});
      ops::assign(host(), x, 0);
      ops::assign(host(), y, 1);
      for (int round = 0; round < 25; ++round) EXPECT_NO_THROW(ops::assign(own, x, x + y));
      EXPECT_TRUE(matches(x, Values(x.size(), 25)));
    });
  }
}

TEST_P(Pieces, AThreadThatWaitsForAGuardIsPassed) {
  if (GetParam() != "sim:0") GTEST_SKIP() << "takes three seconds, and is the same on every device";
  const Array x = array(DType::kFloat32, {60'000}), y = array(DType::kFloat32, {60'000});
  auto held = x.view.slice(59'000, 60'000).read(host());
  const Meter meter(device);
  const std::jthread other([&] { ops::assign(device.new_stream(), x.view, x.view * 0); });
  while (meter.bytes_in() == 0) std::this_thread::yield();
  // The other thread holds much of the room, so this may be refused. It must not hang.
  ops::detail::finds_room([&] { ops::assign(s, y.view, y.view * 0); });
  held.release();
  EXPECT_TRUE(matches(x.view.slice(0, 1), {0}));
}

TEST_P(Pieces, ATableThatIsTooLargeGoesByColumns) {
  const Array table = array(DType::kFloat32, {500, 128}), ids = array(DType::kInt32, {9}, 0, 499);
  expect_as_on_host(DType::kFloat32, {9, 128}, 0, [&](const Stream& on, const AnyView& y) {
    ops::embedding(on, table.view, ids.view, y);
  });
}

TEST_P(Pieces, ACacheThatIsTooLargeGoesByHeads) {
  const Array qkv = array(DType::kFloat32, {2, 3 * 64}),
              cache = array(DType::kFloat32, {300, 2 * 64});
  expect_as_on_host(DType::kFloat32, {2, 64}, 8, [&](const Stream& on, const AnyView& y) {
    ops::causal_attention(on, qkv.view, 16, cache.view, 298, y);
  });
}

TEST_P(Pieces, LinesThatDoNotFitGoToTheHost) {
  const Array x = array(DType::kInt32, {60'000}),
              places = array(DType::kInt32, {60'000}, 0, 59'999);
  expect_as_on_host(DType::kFloat32, {60'000}, 0, [&](const Stream& on, const AnyView& y) {
    ops::cumulative_sum(on, x.view, 0, y);
    ops::scatter_add(on, x.view, 0, places.view, y);
  });
}

TEST_P(Pieces, AnErrorComesBeforeAnyChange) {
  const Array y = array(DType::kFloat32, {60'000});
  const AnyTensor half_written(DType::kFloat32, {60'000});
  half_written.slice(0, 50'000).copy_from(host(), y.view.slice(0, 50'000));
  EXPECT_FERRY_ERROR(ops::assign(s, y.view, half_written + 1), kUninitialized, "");
  const SharedTensor<char> other({kBudget});
  const auto held = other.write_only(s);
  EXPECT_FERRY_ERROR(ops::assign(s, y.view, y.view + 1), kOutOfMemory,
                     "no room for even the smallest pieces");
  EXPECT_EQ(contents_of(y.view), y.values);
}

}  // namespace
}  // namespace ferry::testing
