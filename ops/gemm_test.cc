// Products of views, and products that do not fit the device.
#include "ferry/ops/primitives.h"
#include "ops/test_support.h"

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

TEST_P(GemmOfViews, WrongShapesAreNamed) {
  const AnyTensor x = random({4, 4});
  EXPECT_FERRY_ERROR(ops::gemm(s, x.block({{0, 4}, {0, 3}}), x, x), kInvalidShape,
                     "got [4, 3], [4, 4], [4, 4]");
  EXPECT_FERRY_ERROR(ops::gemv(s, x.permute({1, 0}), x, x), kInvalidShape, "gemv needs");
  EXPECT_FERRY_ERROR(ops::gemm(s, x, SharedTensor<int>({4, 4}).permute({1, 0}), x),
                     kInvalidArgument, "int32");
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

    ops::implement<ops::StridedGemm>("sim", count_and_pass(strided));
    check_tiles();
    EXPECT_EQ(dense, 2);
    EXPECT_EQ(strided, 1);
  });
}

}  // namespace
}  // namespace ferry::testing
