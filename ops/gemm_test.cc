// Products of views, and products that do not fit the device.
#include "ferry/ops/detail/tiling.h"
#include "ferry/ops/primitives.h"
#include "ops/test_support.h"
#include "tests/support/fake_backend.h"

namespace ferry::testing {
namespace {

/// How an operand lies in its tensor.
enum class Layout { kDense, kTransposed, kTile, kTransposedTile, kInterleavedBatch, kStepped };
constexpr std::array kLayouts{Layout::kDense,          Layout::kTransposed,       Layout::kTile,
                              Layout::kTransposedTile, Layout::kInterleavedBatch, Layout::kStepped};

/// A batch of 0 stands for matrices of rank 2.
struct Problem {
  std::int64_t batch, m, n, k;
  ops::GemmOptions options = {};
  std::array<Layout, 3> layouts = {};
};

Values elements_of(const AnyView& view) {
  const AnyTensor dense(view.dtype(), view.shape());
  dense.copy_from(host(), view);
  return values_of(dense);
}

/// The slow and plain way, in double precision.
Values reference(const AnyView& a, const AnyView& b, const AnyView& c,
                 const ops::GemmOptions& options) {
  const std::size_t down = c.shape().rank() - 2;
  const std::int64_t m = c.shape()[down], n = c.shape()[down + 1];
  const std::int64_t k = b.shape()[down + options.transpose_b];
  const Values left = elements_of(a), right = elements_of(b);
  Values result = options.beta == 0 ? Values(c.size()) : elements_of(c);
  for (std::int64_t at = 0; at < std::ssize(result); ++at) {
    const std::int64_t i = at / n % m, j = at % n;
    const double* x = left.data() + at / (m * n) * m * k;
    const double* y = right.data() + at / (m * n) * k * n;
    double sum = 0;
    for (std::int64_t p = 0; p < k; ++p)
      sum += x[options.transpose_a ? p * m + i : i * k + p] *
             y[options.transpose_b ? j * k + p : p * n + j];
    result[at] = options.alpha * sum + options.beta * result[at];
  }
  return result;
}

class Products : public OnEveryDevice {
 protected:
  struct Operand {
    AnyTensor whole;
    AnyView view;
  };

  Operand operand(Layout layout, std::int64_t batch, std::int64_t rows, std::int64_t columns,
                  bool transposed = false) {
    if (transposed) std::swap(rows, columns);
    const std::int64_t count = std::max<std::int64_t>(batch, 1);
    const bool turned = layout == Layout::kTransposed || layout == Layout::kTransposedTile;
    if (turned) std::swap(rows, columns);
    Operand x;
    if (layout == Layout::kDense || layout == Layout::kTransposed) {
      x.view = x.whole = random({count, rows, columns});
    } else if (layout == Layout::kInterleavedBatch) {
      x.whole = random({rows, count + 1, columns});
      x.view = x.whole.permute({1, 0, 2}).slice(1, count + 1);
    } else if (layout == Layout::kStepped) {
      x.whole = random({rows, columns, count + 1});
      x.view = x.whole.permute({2, 0, 1}).slice(1, count + 1);
    } else {
      x.whole = random({count, rows + 3, columns + 5});
      x.view = x.whole.block({{0, count}, {1, rows + 1}, {3, columns + 3}});
    }
    if (turned) x.view = x.view.permute({0, 2, 1});
    if (batch == 0) x.view = x.view.reshaped({x.view.shape()[1], x.view.shape()[2]});
    return x;
  }

  /// Also checks that the elements around c are left alone.
  void check(const Problem& problem) {
    const auto& [batch, m, n, k, options, layouts] = problem;
    SCOPED_TRACE(to_string(Shape{batch, m, n, k}) + ", layouts " +
                 ::testing::PrintToString(layouts) + ", transposes " +
                 std::to_string(options.transpose_a) + std::to_string(options.transpose_b));
    const Operand a = operand(layouts[0], batch, m, k, options.transpose_a);
    const Operand b = operand(layouts[1], batch, k, n, options.transpose_b);
    const Operand c = operand(layouts[2], batch, m, n);
    const Values expected = reference(a.view, b.view, c.view, options);
    const Values before = values_of(c.whole);
    const AnyTensor old = make(c.view.shape(), elements_of(c.view));
    ops::gemm(s, a.view, b.view, c.view, options);
    expect_near(c.view, expected, k);
    c.view.copy_from(host(), old);
    EXPECT_TRUE(values_of(c.whole) == before);
  }

  void expect_near(const AnyView& view, const Values& expected, std::int64_t terms) {
    EXPECT_TRUE(near(make(view.shape(), elements_of(view)), expected, 4 * std::sqrt(terms + 1)));
  }

  void check_in_place(const AnyView& a, const AnyView& b, const AnyView& c,
                      const ops::GemmOptions& options = {}) {
    const Values expected = reference(a, b, c, options);
    ops::gemm(s, a, b, c, options);
    expect_near(c, expected, 2 * a.shape()[1]);
  }

  /// Any layouts, transposes and factors, the same in each run.
  Problem varied(Problem problem) {
    for (Layout& layout : problem.layouts) layout = kLayouts[choices_() % kLayouts.size()];
    problem.options = {choices_() % 2 == 0, choices_() % 2 == 0, 0.5, choices_() % 2 ? -1.5 : 0};
    return problem;
  }

 private:
  std::mt19937 choices_;
};

class GemmOfViews : public Products {};
FERRY_ON_EVERY_DEVICE(GemmOfViews);

TEST_P(GemmOfViews, EveryMixOfLayouts) {
  for (const Layout a : kLayouts) {
    for (const Layout b : kLayouts) {
      for (const Layout c : kLayouts) {
        Problem problem = varied({c == a ? 0 : 2, 5, 3, 4});
        problem.layouts = {a, b, c};
        check(problem);
      }
    }
  }
}

TEST_P(GemmOfViews, EveryKindOfShape) {
  for (const Problem& shape : std::vector<Problem>{{0, 1, 1, 1},
                                                   {0, 0, 3, 2},
                                                   {0, 3, 2, 0},
                                                   {2, 3, 2, 0},
                                                   {0, 7, 5, 13},
                                                   {0, 6, 5, 1},
                                                   {0, 1, 260, 67},
                                                   {0, 259, 1, 68},
                                                   {1, 4, 1, 3},
                                                   {3, 1, 4, 6},
                                                   {0, 35, 33, 1030}}) {
    for (int round = 0; round < (shape.k > 100 ? 4 : 12); ++round) check(varied(shape));
  }
}

TEST_P(GemmOfViews, SixteenBitTypes) {
  dtype = dtype == DType::kFloat32 ? DType::kFloat16 : DType::kBFloat16;
  for (int round = 0; round < 12; ++round) check(varied({round % 3, 9, 7, 20}));
}

TEST_P(GemmOfViews, GemvOfColumns) {
  const AnyTensor all = random({300, 12});
  const AnyView a = all.block({{0, 300}, {0, 8}}), tall = all.block({{0, 300}, {9, 10}});
  const AnyView brief = all.block({{0, 8}, {11, 12}});
  Values expected = reference(a, brief, tall, {.beta = 2});
  ops::gemv(s, a, brief.reshaped({8}), tall.reshaped({300}), {.beta = 2});
  expect_near(tall, expected, 8);

  const AnyTensor out = random({8});
  expected = reference(a, tall, brief, {.transpose_a = true});
  ops::gemv(s, a.permute({1, 0}), tall.reshaped({300}), out);
  expect_near(out, expected, 3000);
}

TEST_P(GemmOfViews, AnOutputMayOverlapTheInputs) {
  const AnyTensor x = random({8, 8});
  check_in_place(x.block({{0, 4}, {0, 4}}), x.block({{3, 7}, {1, 5}}).permute({1, 0}),
                 x.block({{2, 6}, {2, 6}}), {.beta = 1});
  const AnyTensor y = random({8, 8});
  check_in_place(y.permute({1, 0}), y, y);
}

TEST(GemmOnAPlugIn, AnOverlapMovesNothingToADeviceThatLeavesTheWorkToTheHost) {
  const Device device = fake_device();
  const auto x = tensor_of<float>({1, 2, 3, 4}).reshaped({2, 2});
  ops::gemm(device, x.permute({1, 0}), x, x);
  EXPECT_EQ(contents(x), (std::vector<float>{10, 14, 14, 20}));
  EXPECT_EQ(device.stats().bytes_in, 0);
}

TEST_P(GemmOfViews, WrongShapesAreNamed) {
  const AnyTensor x = random({4, 4});
  EXPECT_FERRY_ERROR(ops::gemm(s, x.block({{0, 4}, {0, 3}}), x, x), kInvalidShape,
                     "got [4, 3], [4, 4], [4, 4]");
  EXPECT_FERRY_ERROR(ops::gemv(s, x.permute({1, 0}), x, x), kInvalidShape, "gemv needs");
  EXPECT_FERRY_ERROR(ops::gemm(s, x, SharedTensor<int>({4, 4}).permute({1, 0}), x),
                     kInvalidArgument, "int32");
}

class GemmByTiles : public Products {
 protected:
  void SetUp() override {
    if (!ops::detail::multiplies(device) || device.is_host()) GTEST_SKIP() << "runs on the host";
  }
  void TearDown() override { device.set_memory_budget(UINT64_MAX); }

  void allow(std::size_t elements) const { device.set_memory_budget(elements * dtype.size); }

  const Device device = s.device();
};
FERRY_ON_EVERY_DEVICE(GemmByTiles);

TEST_P(GemmByTiles, EveryKindOfShape) {
  allow(3000);
  for (const Problem& shape : std::vector<Problem>{{0, 61, 53, 47},
                                                   {0, 1201, 5, 3},
                                                   {0, 3, 1201, 5},
                                                   {0, 4, 3, 2003},
                                                   {0, 1, 301, 41},
                                                   {0, 70, 80, 1},
                                                   {0, 70, 80, 0},
                                                   {101, 5, 4, 6},
                                                   {2, 41, 43, 37}}) {
    check(shape);
    for (int round = 0; round < 4; ++round) check(varied(shape));
  }
}

TEST_P(GemmByTiles, BlocksThatAreSharedBetweenTwoStreams) {
  allow(13000);
  for (int round = 0; round < 3; ++round) check(varied({0, 127, 125, 131}));
}

TEST_P(GemmByTiles, OperandsMayOverlap) {
  allow(2000);
  const AnyTensor x = random({50, 50}), y = random({50, 50});
  check_in_place(x, x, y);
  check_in_place(x, x.permute({1, 0}), y);
  check_in_place(x, x, x, {.beta = 1});
  const AnyTensor z = random({70, 70});
  check_in_place(z.block({{20, 70}, {0, 20}}), z.block({{0, 20}, {20, 70}}),
                 z.block({{20, 70}, {20, 70}}), {.alpha = -1, .beta = 1});
}

TEST_P(GemmByTiles, SixteenBitTypesSumInFloat32) {
  dtype = dtype == DType::kFloat32 ? DType::kFloat16 : DType::kBFloat16;
  // The first half of the sum is too large for either type to keep the 1 that is in it.
  constexpr std::size_t kSide = 48, kTerms = 256;
  Values row(kTerms, 64), all;
  std::fill(row.begin() + kTerms / 2, row.end(), -64);
  row.front() = 1;
  row.back() = 0;
  for (std::size_t i = 0; i < kSide; ++i) all.insert(all.end(), row.begin(), row.end());
  const AnyTensor a = make({kSide, kTerms}, all), b = make({kTerms, kSide}, Values(all.size(), 1));
  for (const std::size_t room : {20000, 2000}) {
    allow(room);
    const AnyTensor c(dtype, {kSide, kSide});
    ops::gemm(s, a, b, c);
    EXPECT_EQ(values_of(c), Values(c.size(), 1));
  }
}

/// Of small whole numbers, so that sums are exact. It is current on the host.
SharedTensor<float> counting(const Shape& shape) {
  std::vector<float> values(shape.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 7) - 2;
  return tensor_of(values).reshaped(shape);
}

TEST(GemmOfTiles, AnUpdateInsideOneMatrixCopiesNothing) {
  const Device device = sim::new_device();
  const auto x = counting({64, 64});
  const AnyView left = x.block({{16, 64}, {0, 16}}), top = x.block({{0, 16}, {16, 64}});
  const AnyView rest = x.block({{16, 64}, {16, 64}});
  const ops::GemmOptions subtract{.alpha = -1, .beta = 1};
  const Values expected = reference(left, top, rest, subtract);
  touch(x, device);
  ops::gemm(device, left, top, rest, subtract);
  EXPECT_EQ(elements_of(rest), expected);
  ops::gemm(device, top.permute({1, 0}), left.permute({1, 0}), rest.permute({1, 0}), subtract);
  EXPECT_EQ(device.stats().peak_bytes, x.size_bytes());
  EXPECT_EQ(device.stats().bytes_in, x.size_bytes());
}

/// Square matrices on the host, of 64 KiB each.
class GemmTraffic : public ::testing::Test {
 protected:
  static constexpr std::int64_t kSide = 128;
  static constexpr std::uint64_t kMatrix = kSide * kSide * sizeof(float);

  void multiply_on(const Device& device, const ops::GemmOptions& options = {}) const {
    const Values expected = reference(a, b, c, options);
    ops::gemm(device, a, b, c, options);
    EXPECT_TRUE(values_of(c) == expected);
  }

  const SharedTensor<float> a = counting({kSide, kSide}), b = counting({kSide, kSide});
  const SharedTensor<float> c = counting({kSide, kSide});
};

TEST_F(GemmTraffic, TheResultCrossesOnceAndTheInputsAsSeldomAsTheRoomAllows) {
  for (const std::uint64_t beta : {0, 1}) {
    const Device device = sim::new_device();
    device.set_memory_budget(kMatrix * 3 / 4);
    multiply_on(device, {.beta = static_cast<double>(beta)});
    // Two blocks of 64 x 64 fit beside their panels, and with those each input crosses twice.
    EXPECT_LE(device.stats().bytes_in, (4 + beta) * kMatrix);
    EXPECT_EQ(device.stats().bytes_out, kMatrix);
    EXPECT_LE(device.stats().peak_bytes, device.memory_budget());
  }
}

TEST_F(GemmTraffic, TheResultIsOnItsWayToTheHost) {
  const Device device = sim::new_device();
  device.set_memory_budget(kMatrix * 3 / 4);
  const SharedTensor<float> fresh({kSide, kSide});
  ops::gemm(device, a, b, fresh);
  EXPECT_TRUE(fresh.is_current(host()));
}

TEST_F(GemmTraffic, WhatFitsCrossesOnce) {
  const Device device = sim::new_device();
  device.set_memory_budget(kMatrix / 2);
  const auto tall = counting({2048, 16}), weights = counting({16, 16});
  const SharedTensor<float> out({2048, 16}), gram({16, 16});
  ops::gemm(device, tall, weights, out);
  EXPECT_EQ(device.stats().bytes_in, tall.size_bytes() + weights.size_bytes());

  const auto other = counting({2048, 16});
  const Meter meter(device);
  ops::gemm(device, other, other, gram, {.transpose_a = true});
  EXPECT_EQ(meter.bytes_in(), other.size_bytes());
  EXPECT_TRUE(gram.is_current(device));
  EXPECT_EQ(meter.bytes_out(), 0);
  EXPECT_EQ(values_of(gram), reference(other, other, gram, {.transpose_a = true}));
}

TEST_F(GemmTraffic, TheSizeOfTheDeviceCountsAsABudgetDoes) {
  for (const std::uint64_t quarters : {3, 6, 10}) {
    const Device device = sim::new_device({.memory_bytes = kMatrix * quarters / 4});
    multiply_on(device, {.beta = 1});
    EXPECT_LE(device.stats().bytes_in, 5 * kMatrix) << quarters;
    EXPECT_EQ(device.stats().bytes_out, kMatrix) << quarters;
  }
}

TEST_F(GemmTraffic, AnOperandThatWouldFitAloneDoesNotCrowdOutTheTiles) {
  const auto left = counting({114, 54}), right = counting({123, 54}), out = counting({114, 123});
  const Device device = sim::new_device({.memory_bytes = 72640});
  ops::gemm(device, left, right, out, {.transpose_b = true});
  EXPECT_EQ(values_of(out), reference(left, right, out, {.transpose_b = true}));
  EXPECT_EQ(device.stats().bytes_in, left.size_bytes() + right.size_bytes());
}

TEST_F(GemmTraffic, TilesMakeDoWithWhatOthersLeave) {
  const Device device = sim::new_device();
  device.set_memory_budget(4 * kMatrix);
  const auto held = SharedTensor<std::byte>({3 * kMatrix}).write_only(device);
  multiply_on(device, {.beta = 1});
  EXPECT_LE(device.stats().bytes_in, 6 * kMatrix);
  EXPECT_EQ(device.stats().bytes_out, kMatrix);
}

TEST_F(GemmTraffic, AnOperandThatFillsTheDeviceMakesWay) {
  const Device device = sim::new_device();
  device.set_memory_budget(kMatrix);
  touch(a, device);
  multiply_on(device);
}

TEST_F(GemmTraffic, AFailedAllocationAddsNoTermTwice) {
  for (std::uint64_t nth = 1; nth < 12; nth += 2) {
    const Device device = sim::new_device({.max_delay = {}});
    device.set_memory_budget(kMatrix);
    sim::fail_nth(device, nth, sim::Call::kAllocate);
    multiply_on(device, {.beta = 1});
  }
}

TEST_F(GemmTraffic, BadInputChangesNothing) {
  const Device device = sim::new_device();
  device.set_memory_budget(kMatrix / 2);
  const std::vector<float> before = contents(c);
  const SharedTensor<float> unfinished({kSide, kSide});
  unfinished.slice(0, kSide - 1).copy_from(host(), a.slice(1, kSide));
  EXPECT_FERRY_ERROR(ops::gemm(device, unfinished, b, c, {.beta = 1}), kUninitialized, "");
  device.set_memory_budget(512);
  EXPECT_FERRY_ERROR(ops::gemm(device, a, b, c), kOutOfMemory, "smallest tiles");
  EXPECT_EQ(contents(c), before);
}

TEST(Tiling, ALargeProductGetsEqualTilesWithLongSums) {
  using ops::detail::Sizes;
  ops::detail::TilingProblem problem{{1, 32768, 32768, 32768}, DType::kFloat32};
  problem.room = std::uint64_t{3} << 30;
  EXPECT_EQ(choose_tiling(problem)->tile, (Sizes{1, 8192, 8192, 8192}));

  problem.largest_allocation = 64 << 20;
  const Sizes tile = choose_tiling(problem)->tile;
  EXPECT_LE(std::max({tile.m * tile.n, tile.m * tile.k, tile.k * tile.n}), 16 << 20);
}

TEST(OutsideGemm, KeepsBeingUsedAndSeesOnlyDenseOperands) {
  expect_in_new_process([] {
    static int dense = 0, strided = 0;
    const auto count_and_pass = [](int& calls) {
      return [&calls](const Stream&, const auto&) {
        ++calls;
        return false;
      };
    };
    const Device device = sim::new_device();
    const auto x = counting({8, 8}), out = counting({8, 8});
    const auto check = [&](const AnyView& a, const AnyView& b, const AnyView& c) {
      const Values expected = reference(a, b, c, {.beta = 1});
      ops::gemm(device, a, b, c, {.beta = 1});
      EXPECT_EQ(elements_of(c), expected);
    };
    const auto check_tiles = [&] {
      check(x.block({{0, 3}, {1, 5}}), x.block({{2, 6}, {3, 5}}), out.block({{1, 4}, {1, 3}}));
    };
    ops::implement<ops::Gemm>("sim", count_and_pass(dense));
    check(x.permute({1, 0}), x, out.permute({1, 0}));
    EXPECT_EQ(device.stats().peak_bytes, 2 * x.size_bytes());
    check_tiles();
    EXPECT_EQ(dense, 2);

    device.set_memory_budget(8192);
    check(counting({40, 30}), counting({30, 50}), counting({40, 50}));
    EXPECT_GT(std::exchange(dense, 2), 3);

    ops::implement<ops::StridedGemm>("sim", count_and_pass(strided));
    check_tiles();
    EXPECT_EQ(dense, 2);
    EXPECT_EQ(strided, 1);
  });
}

}  // namespace
}  // namespace ferry::testing
