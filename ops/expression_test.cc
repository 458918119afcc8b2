#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/primitives.h"
#include "ops/test_support.h"

namespace ferry::testing {
namespace {

using ops::Expr;

class Formulas : public OnEveryDevice {};
FERRY_ON_EVERY_DEVICE(Formulas);

TEST_P(Formulas, FuseAtAnySizeAndInPlace) {
  for (const int size : {0, 1, 3, 1025, 70'001}) {
    const AnyTensor a = random({size}), b = random({size}), c = random({size});
    const Values expected =
        each([](double x, double y, double z) { return std::tanh(x * y + z) * 2; }, values_of(a),
             values_of(b), values_of(c));
    ops::assign(s, a, tanh(a * b + c) * 2);
    EXPECT_TRUE(near(a, expected));
  }
}

TEST_P(Formulas, KeepNanAndInfinity) {
  const Values in{NAN, INFINITY, -INFINITY, 0, -1, 2, 800, -800};
  const AnyTensor x = make({8}, in), out = random({8});
  const auto check = [&](const Expr& formula, double (*reference)(double)) {
    ops::assign(s, out, formula);
    EXPECT_TRUE(near(out, each(reference, in))) << formula.code();
  };
  check(ops::exp(x), [](double v) { return std::exp(v); });
  check(ops::log(ops::sqrt(x)), [](double v) { return std::log(std::sqrt(v)); });
  check(ops::tanh(x) + ops::sigmoid(x),
        [](double v) { return std::tanh(v) + 1 / (1 + std::exp(-v)); });
  check(ops::minimum(ops::relu(x), 5.0),
        [](double v) { return std::isnan(v) ? v : std::clamp(v, 0.0, 5.0); });
  check(ops::select(ops::less(x, 0.0), 1.0 / ops::abs(x), -ops::equal(x, 2.0)), [](double v) {
    return v < 0 ? 1 / -v : v == 2 ? -1 : 0;
  });
}

TEST_P(Formulas, GeluReachesItsLimitsWithoutCancelling) {
  const Values in{-INFINITY, -1e30, -1e9, -40, 0, 40, 1e9, INFINITY, NAN};
  const AnyTensor out = random({9});
  ops::assign(s, out, ops::gelu(make({9}, in)));
  EXPECT_TRUE(near(out, {0, 0, 0, 0, 0, 40, 1e9, INFINITY, NAN}));
  ops::assign(s, out, ops::gelu(make({}, {-6})) * 1e11);
  EXPECT_TRUE(near(out, Values(9, -8.439646700762), 10));
}

TEST_P(Formulas, Broadcast) {
  const AnyTensor a = random({3, 1, 5}), b = random({7, 1}), c = random({}),
                  out = random({3, 7, 5});
  ops::assign(s, out, Expr(a) * b - c + ops::column() + tensor_of(ramp(5)));
  Values expected(105);
  for (int i = 0; i < 105; ++i)
    expected[i] =
        values_of(a)[i / 35 * 5 + i % 5] * values_of(b)[i / 5 % 7] - values_of(c)[0] + 2 * (i % 5);
  EXPECT_TRUE(near(out, expected));
}

TEST_P(Formulas, ReadAnOverlappingInputAsItWas) {
  const AnyTensor x = random({5000});
  Values expected = values_of(x);
  ops::assign(s, x.slice(1, 5000), Expr(x.slice(0, 4999)) - x.slice(1, 2));
  for (int i = 4999; i > 0; --i) expected[i] = expected[i - 1] - expected[1];
  EXPECT_TRUE(near(x, expected));
}

TEST_P(Formulas, ReduceWholeAndByRows) {
  for (const auto& [rows, columns] : {std::pair(1, 1), {5, 7}, {3, 1001}, {2, 20'003}}) {
    const AnyTensor x = random({rows, columns}), sums = random({rows, 1}), maxima = random({rows}),
                    total = random({});
    const SharedTensor<std::int64_t> places({rows});
    ops::sum(s, x, sums);
    ops::sum(s, x, total);
    ops::max(s, x, maxima);
    ops::argmax(s, x, places);
    const Values in = values_of(x);
    for (int row = 0; row < rows; ++row) {
      const std::span line = std::span(in).subspan(row * columns, columns);
      EXPECT_TRUE(near(sums.slice(row, row + 1), {std::accumulate(line.begin(), line.end(), 0.0)},
                       std::sqrt(columns)));
      EXPECT_EQ(values_of(maxima)[row], std::ranges::max(line));
      EXPECT_EQ(contents(places)[row], std::ranges::max_element(line) - line.begin());
    }
    EXPECT_TRUE(near(total, {std::accumulate(in.begin(), in.end(), 0.0)}, std::sqrt(in.size())));
  }
}

TEST_P(Formulas, ReductionsHandleTiesNanAndNothing) {
  const SharedTensor<std::int64_t> places({3});
  ops::argmax(s, make({3, 3}, {1, 5, 5, INFINITY, NAN, NAN, -INFINITY, -INFINITY, -INFINITY}),
              places);
  EXPECT_EQ(contents(places), (std::vector<std::int64_t>{1, 1, 0}));
  const AnyTensor out = random({2});
  ops::sum(s, random({2, 0}), out);
  EXPECT_FERRY_ERROR(ops::max(s, random({2, 0}), out), kInvalidShape, "max: there are no values");
  EXPECT_FERRY_ERROR(ops::sum(s, random({3, 2}), out), kInvalidShape, "[3, 2]");
  EXPECT_FERRY_ERROR(ops::assign(s, out, random({3})), kInvalidShape, "do not broadcast");
  EXPECT_FERRY_ERROR(ops::assign(s, out, SharedTensor<std::array<char, 3>>({2})), kInvalidArgument,
                     "float32 or float64, and got opaque24");
  EXPECT_TRUE(near(out, {0, 0}));
}

struct Greeting {
  static constexpr char kName[] = "greeting";
  int number;
  std::string* log;
};

TEST(Operations, TryTheNewestThenOlderThenTheHost) {
  const Stream stream = open("sim");
  std::string log;
  EXPECT_FERRY_ERROR(ops::run(stream, Greeting{0, &log}), kUnsupported,
                     "greeting has no implementation");
  const auto below = [](int limit, char mark) {
    return [=](const Stream&, const Greeting& op) {
      return op.number < limit && !(*op.log += mark).empty();
    };
  };
  ops::implement<Greeting>("native", below(9, 'h'));
  ops::implement<Greeting>("sim", below(2, 'a'));
  ops::implement<Greeting>("sim", below(1, 'b'));
  for (int number = 0; number < 3; ++number) ops::run(stream, Greeting{number, &log});
  EXPECT_EQ(log, "bah");
}

struct Needy {
  static constexpr char kName[] = "needy";
  ErrorCode code;
};

TEST(Operations, AMissingLibraryLeavesTheWorkToTheHostAndAFaultDoesNot) {
  static int on_host = 0;
  ops::implement<Needy>("native", [](const Stream&, const Needy&) { return ++on_host > 0; });
  ops::implement<Needy>("sim", ops::gpu::or_decline([](const Stream&, const Needy& op) -> bool {
                          throw Error(op.code, "the library");
                        }));
  const Stream stream = open("sim:0").new_stream();
  ops::run(stream, Needy{ErrorCode::kUnsupported});
  EXPECT_FERRY_ERROR(ops::run(stream, Needy{ErrorCode::kDevice}), kDevice, "the library");
  EXPECT_EQ(std::exchange(on_host, 0), 1);
}

}  // namespace
}  // namespace ferry::testing
