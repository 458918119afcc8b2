// The rules for types in formulas, and values at the edges of each type.
#include "ferry/ops/detail/graph.h"
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using ops::Expr;
using std::int64_t;
using Longs = std::vector<int64_t>;

class Types : public Drawn {
 protected:
  template <class T>
  std::vector<T> computed(std::size_t count, const Expr& formula) const {
    const SharedTensor<T> out({count});
    ops::assign(s, out, formula);
    return contents(out);
  }
  /// Each kernel is slow to compile there.
  bool takes_few() const { return device.hardware().backend == "opencl" && !is_gpu(); }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Types);

TEST_P(Types, CastBetweenAnyTwo) {
  const Values in{0, 1, 2, 100, 127, 3, 64, 5, 9, 11, 13, 0, 1, 17, 19, 23, 29};
  const auto& all = ops::detail::Numbers::kAll;
  const bool takes_all = device.hardware().backend != "opencl" && !is_gpu();
  for (std::size_t from = 0; from < all.size(); ++from) {
    const AnyTensor x = dense_of(all[from], {in.size()}, in);
    for (std::size_t to = 0; to < all.size(); ++to) {
      if (!takes_all && to != (5 * from + 3) % all.size()) continue;
      const AnyTensor y(all[to], x.shape());
      ops::assign(s, y, x);
      EXPECT_EQ(contents_of(y), contents_of(dense_of(all[to], x.shape(), contents_of(x))))
          << all[from] << " to " << all[to];
    }
  }
}

TEST_P(Types, FloatsStopAtAnIntegersLimitsAndIntegersWrap) {
  const auto x = tensor_of<float>({NAN, INFINITY, -INFINITY, -1.9F, 2.9F, 300, 0x1p63F});
  EXPECT_EQ(computed<int64_t>(7, x), (Longs{0, INT64_MAX, INT64_MIN, -1, 2, 300, INT64_MAX}));
  EXPECT_EQ(computed<int64_t>(7, ops::cast(x, DType::kUInt8)), (Longs{0, 255, 0, 0, 2, 255, 255}));
  EXPECT_EQ(computed<int64_t>(7, ops::cast(x * 0, DType::kBool)), (Longs{1, 1, 1, 0, 0, 0, 0}));
  EXPECT_EQ(computed<int64_t>(2, ops::cast(tensor_of<int>({200, -129}), DType::kInt8)),
            (Longs{-56, 127}));
}

TEST_P(Types, DivisionRoundsDownAndNeverTraps) {
  using ops::detail::Graph, ops::detail::Op;
  const auto x = tensor_of<int64_t>({7, -7, 7, -7, 5, INT64_MIN});
  const auto y = tensor_of<int64_t>({2, 2, -2, -2, 0, -1});
  EXPECT_EQ(computed<int64_t>(6, Graph::apply(Op::kFloorDivide, x, y)),
            (Longs{3, -4, -4, 3, 0, INT64_MIN}));
  EXPECT_EQ(computed<int64_t>(6, Graph::apply(Op::kRemainder, x, y)), (Longs{1, 1, -1, -1, 0, 0}));
  const auto p = tensor_of<float>({1, -7.5F, 1}), q = tensor_of<float>({0.1F, 2, 0});
  EXPECT_EQ(computed<float>(3, Graph::apply(Op::kFloorDivide, p, q)),
            (std::vector<float>{9, -4, INFINITY}));
  EXPECT_EQ(computed<float>(2, Graph::apply(Op::kRemainder, p.slice(0, 2), -2)),
            (std::vector<float>{-1, -1.5F}));
}

TEST_P(Types, OnlyIntegersHaveBits) {
  using ops::detail::Graph, ops::detail::Op;
  const auto x = tensor_of<int>({12, -12, -12}), y = tensor_of<int>({2, 2, 64});
  EXPECT_EQ(computed<int64_t>(3, Graph::apply(Op::kShiftLeft, x, y)), (Longs{48, -48, 0}));
  EXPECT_EQ(computed<int64_t>(3, Graph::apply(Op::kShiftRight, x, y)), (Longs{3, -3, -1}));
  const Expr mixed = Graph::apply(Op::kBitOr, Graph::apply(Op::kBitAnd, x, 6), y);
  EXPECT_EQ(computed<int64_t>(3, Graph::apply(Op::kBitXor, mixed, 1)), (Longs{7, 7, 69}));
  EXPECT_THROW(computed<int64_t>(3, Graph::apply(Op::kBitAnd, x, 0.5)), Error);
}

TEST_P(Types, SixteenBitsRoundOnceAndToEven) {
  const auto x =
      tensor_of<double>({1 + 0x1p-11, 1 + 0x1p-11 + 0x1p-40, 1 + 0x3p-11, 65520, 0x1p-24, NAN});
  const AnyTensor half(DType::kFloat16, {6});
  ops::assign(s, half, x);
  EXPECT_TRUE(matches(dense_of(DType::kFloat64, {6}, contents_of(half)),
                      {1, 1 + 0x1p-10, 1 + 0x1p-9, INFINITY, 0x1p-24, NAN}, 0));
  const auto y = tensor_of<float>({1 + 0x1p-8F, 1 + 0x3p-8F, 3.4e38F});
  EXPECT_EQ(computed<float>(3, ops::cast(y, DType::kBFloat16)),
            (std::vector<float>{1, 1 + 0x1p-6F, INFINITY}));
  // Between steps there is no rounding, so this neither overflows nor loses the 1.
  const AnyTensor big = dense_of(DType::kFloat16, {1}, {2048});
  ops::assign(s, big, (big * big + 1) - big * big);
  EXPECT_EQ(contents_of(big), Values{1});
}

TEST_P(Types, IntegersStayExact) {
  const auto a = tensor_of<int>({16'777'217, INT32_MAX}),
             b = tensor_of<int>({16'777'216, INT32_MAX});
  EXPECT_EQ(computed<float>(2, ops::equal(a, b) + 2 * (a - b) + 4 * ops::not_equal(a, 16777216.0)),
            (std::vector<float>{6, 5}));
  const auto big = tensor_of<int64_t>({INT64_MAX - 2, -7});
  EXPECT_EQ(computed<int64_t>(2, ops::maximum(abs(big + 1), int64_t{1} << 53 | 1)),
            (Longs{INT64_MAX - 1, (int64_t{1} << 53) + 1}));
  EXPECT_EQ(
      computed<int64_t>(3, ops::pow(tensor_of<int>({3, -1, 2}), tensor_of<int>({39, -3, -1}))),
      (Longs{4052555153018976267, -1, 0}));
  const SharedTensor<int64_t> total({});
  ops::sum(s, big, total);
  EXPECT_EQ(contents(total), Longs{INT64_MAX - 9});
  const auto top = tensor_of<std::uint64_t>({UINT64_MAX, 1});
  EXPECT_EQ(computed<int64_t>(2, ops::greater(top, UINT64_MAX - 1)), (Longs{1, 0}));
}

TEST_P(Types, IntegersThatGoToAFloatNeitherWrapNorRound) {
  const auto a = tensor_of<int>({1 << 30, 1});
  EXPECT_EQ(computed<float>(2, a * a * a / 2), (std::vector<float>{0x1p89F, 0.5}));
  const SharedTensor<float> out({});
  ops::mean(s, tensor_of<int64_t>({int64_t{1} << 62, int64_t{1} << 62}), out);
  EXPECT_EQ(contents(out)[0], 0x1p62F);
}

TEST_P(Types, RefusalsSayWhatWouldDo) {
  const SharedTensor<float> out = tensor_of<float>({7});
  const auto wide = tensor_of<std::uint64_t>({1});
  const auto whole = tensor_of<int>({1});
  EXPECT_FERRY_ERROR(ops::assign(s, out, wide + whole), kInvalidArgument,
                     "cast one of them to int64");
  EXPECT_FERRY_ERROR(ops::assign(s, out, ops::uniform(0.5)), kInvalidArgument,
                     "a seed must be an integer");
  EXPECT_FERRY_ERROR(ops::cast(out, DType{DType::Kind::kComplex, 8}), kInvalidArgument,
                     "cast needs bool, int8");
  EXPECT_FERRY_ERROR(ops::mean(s, out, whole), kInvalidArgument,
                     "float16, bfloat16, float32 or float64, and got int32");
  EXPECT_FERRY_ERROR(ops::argmin(s, whole, out), kInvalidArgument, "int64 or int32");
  EXPECT_FERRY_ERROR(ops::softmax(s, whole, out), kInvalidArgument,
                     "a mix of float16, bfloat16 and float32");
  EXPECT_EQ(contents(out)[0], 7);
}

TEST_P(Types, FunctionsAreRightAtTheirExtremes) {
  const Values in{0,   -0.0, 1e-41, 1e-30, -1e-5, 0.5, -1,   1,    2.5,      -3.7,      4.2, 8,
                  -12, 87.5, -95,   89,    -200,  1e5, -3e9, 1e30, INFINITY, -INFINITY, NAN};
  using Case = std::pair<Expr (*)(Expr), double (*)(double)>;
  const std::vector<Case> cases{
      {ops::exp, std::exp},
      {ops::log, std::log},
      {ops::sin, std::sin},
      {ops::cos, std::cos},
      {ops::erf, std::erf},
      {ops::tanh, std::tanh},
      {ops::floor, std::floor},
      {ops::sqrt, std::sqrt},
      {[](Expr x) { return pow(std::move(x), -1.5); }, [](double x) { return std::pow(x, -1.5); }},
      {[](Expr x) { return pow(std::move(x), 5); }, [](double x) { return std::pow(x, 5); }}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    if (dtype == DType::kFloat64 && takes_few()) break;
    Values usable = in;
    if (device.hardware().backend == "opencl") usable[2] = 0;  // It may flush subnormal numbers.
    const AnyTensor x = dense_of(dtype, {in.size()}, usable), y(dtype, x.shape());
    for (std::size_t i = 0; i < cases.size(); ++i) {
      ops::assign(s, y, cases[i].first(x));
      const Values exact = each(cases[i].second, contents_of(x));
      EXPECT_TRUE(matches(y, contents_of(dense_of(dtype, x.shape(), exact)),
                          i == 2 || i == 3 ? 0.1 : 1e-32))
          << i;
    }
  }
  EXPECT_EQ(computed<float>(1, (1 + ops::erf(tensor_of<float>({-9}))) +
                                   (1 + ops::tanh(tensor_of<float>({-30})))),
            std::vector<float>{0});
}

TEST_P(Types, StatisticsOfEqualOrHugeValues) {
  const auto row = [](const Values& values) {
    return dense_of(DType::kFloat32, {values.size()}, values);
  };
  const AnyTensor ones = row(Values(768, 1)), zeros = row(Values(768, 0)), y = row(Values(768, 9));
  for (const double value : {100000.1, 1e-30, 3e38}) {
    ops::layer_norm(s, row(Values(768, value)), ones, zeros, y);
    EXPECT_TRUE(matches(y, Values(768, 0))) << value;
  }
  const Values signs = tabulate({768}, [](const Extents& i) { return i[0] % 2 == 0 ? 1 : -1; });
  for (const double size : {1e14, 1e20, 3e38}) {
    const AnyTensor x = row(each([&](double sign) { return sign * size; }, signs));
    ops::layer_norm(s, x, ones, zeros, y);
    EXPECT_TRUE(matches(y, signs)) << size;
    ops::rms_norm(s, x, ones, y);
    EXPECT_TRUE(matches(y, signs)) << size;
  }
}

TEST_P(Types, LayerNormsGradientOfEqualValuesIgnoresTheirSize) {
  for (const int64_t n : {2, 70, 3001}) {
    const SharedTensor<float> x({1, n}), dy({1, n}), dx({1, n}), gain({n}), dgain({n}), dbias({n});
    ops::assign(s, gain, 1);
    ops::assign(s, dy, ops::column());
    for (const double value : {1.0, 1e15, 3e38}) {
      ops::assign(s, x, value);
      ops::layer_norm_gradient(s, x, gain, dy, dx, dgain, dbias, 0.25);
      EXPECT_TRUE(
          matches(dx, tabulate({n}, [&](const Extents& i) { return 2 * i[0] - (n - 1); }), n))
          << value;
    }
  }
}

TEST_P(Types, LongSumsKeepTheirDigits) {
  constexpr int64_t kCount = 3'000'000;
  const SharedTensor<float> x({kCount, 2}), sums({1, 2}), total({});
  ops::assign(s, x, 0.1);
  ops::sum(s, x, sums);
  ops::sum(s, x, total);
  EXPECT_TRUE(matches(sums, Values(2, 0.1 * kCount)));
  EXPECT_TRUE(matches(total, {0.2 * kCount}));
}

TEST_P(Types, EqualInputsGiveEqualBitsWhereverTheyLie) {
  for (const int64_t n : {37, 2048}) {
    const Array row = array(DType::kFloat32, {n}, -9, 9);
    std::vector<Values> results;
    for (const int64_t skip : {0, 1}) {
      const auto place = [&] {
        return AnyTensor(DType::kFloat32, {3 * n + skip})
            .slice(skip, 3 * n + skip)
            .reshaped({3, n});
      };
      const AnyTensor x = place(), y = place(), sums(DType::kFloat32, {3});
      for (int i = 0; i < 3; ++i) x.slice(i, i + 1).reshaped({n}).copy_from(host(), row.view);
      ops::assign(s, y, ops::gelu(x) * x + ops::exp(x) * ops::tanh(x));
      ops::sum(s, y, sums);
      ops::log_softmax(s, y, y);
      for (int i = 0; i < 3; ++i) {
        results.push_back(contents_of(y.slice(i, i + 1)));
        results.back().push_back(contents_of(sums)[i]);
      }
    }
    for (const Values& result : results) EXPECT_TRUE(result == results[0]) << n;
  }
}

TEST_P(Types, RandomNumbersAreTheHostsToTheLastBit) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const auto draw : {ops::uniform, ops::normal}) {
      const AnyTensor here(dtype, {33, 101}), there(dtype, {101, 33});
      ops::assign(host(), here, draw(UINT64_MAX - 5));
      const AnyView turned = dtype == DType::kFloat32 ? AnyView(there.reshaped({33, 101}))
                                                      : AnyView(there).permute({1, 0});
      ops::assign(s, turned, draw(tensor_of<int64_t>({-6})));
      EXPECT_TRUE(contents_of(turned) == contents_of(here)) << dtype;
    }
  }
}

TEST(Random, IsPhiloxAndHasTheRightMoments) {
  // Philox 4x32-10 gives these words for a counter and key of zeros.
  const SharedTensor<float> first({4});
  ops::assign(host(), first, ops::uniform(0) * 0x1p24);
  EXPECT_EQ(contents(first), (std::vector<float>{0x6627E8, 0xE169C5, 0xBC57AC, 0x9B00DB}));

  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const AnyTensor u(dtype, {200'000}), z(dtype, {200'000});
    ops::assign(host(), u, ops::uniform(7));
    ops::assign(host(), z, ops::normal(7));
    const Values fractions = contents_of(u);
    // Box and Muller's method, with the library's functions.
    EXPECT_TRUE(matches(z, tabulate({200'000}, [&](const Extents& i) {
                          const int64_t pair = i[0] / 2 * 2;
                          const double turns = fractions[pair + 1] - (i[0] % 2 == 0 ? 0.5 : 0.25);
                          return std::sqrt(-2 * std::log(1 - fractions[pair])) *
                                 std::sin(2 * M_PI * turns);
                        })));
    const SharedTensor<double> moments({4});
    for (int power = 1; power <= 4; ++power)
      ops::mean(host(), ops::pow(z, power), moments.slice(power - 1, power));
    EXPECT_TRUE(matches(moments, {0, 1, 0, 3}, 0.05 / 1e-13));
  }
  const AnyTensor narrow(DType::kBFloat16, {100'000});
  ops::assign(host(), narrow, ops::uniform(1));
  EXPECT_EQ(std::ranges::max(contents_of(narrow)), 1 - 0x1p-8);
}

}  // namespace
}  // namespace ferry::testing
