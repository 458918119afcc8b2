// Long and shared formulas, the postfix form, and what added implementations are given.
#include <thread>

#include "ferry/ops/primitives.h"
#include "ops/test_arrays.h"
#include "tests/support/fake_backend.h"

namespace ferry::testing {
namespace {

using ops::Expr;

class Graphs : public Drawn {};
FERRY_DRAWN_ON_EVERY_DEVICE(Graphs);

TEST_P(Graphs, ALongFormulaRunsInParts) {
  Expr left = 0.0, right = 0.0;
  for (int i = 0; i < 300; ++i) {
    const auto term = tensor_of<float>({1, static_cast<float>(i)});
    left = std::move(left) + term;
    right = abs(-term) + right;
  }
  const SharedTensor<float> y({2}), total({});
  ops::assign(s, y, left);
  ops::sum(s, right, total);
  EXPECT_EQ(contents(y), (std::vector<float>{300, 44'850}));
  EXPECT_EQ(contents(total)[0], 45'150);
}

TEST_P(Graphs, AStepThatIsUsedTwiceIsComputedOnce) {
  const auto a = tensor_of<float>({2, 9});
  Expr x = a;
  for (int i = 0; i < 200; ++i) x = (x + a / x) * 0.5;
  ops::assign(s, a, x);
  EXPECT_TRUE(matches(a, {std::sqrt(2), 3}));
  EXPECT_FERRY_ERROR(x.code(), kUnsupported, "over 2^26 steps");
}

TEST(Graph, ValuesOfAnyTypeMayWaitAcrossParts) {
  const auto x = tensor_of<int>({1, 2});
  std::vector<Expr> early;
  Expr total = 0;
  for (int i = 0; i < 40; ++i) {
    early.push_back(i % 2 == 0 ? x + i : ops::less(x, 2 + i % 4 / 2));
    total = std::move(total) + early.back();
  }
  for (const Expr& value : early) total = std::move(total) - value * 2;
  const SharedTensor<int> y({2});
  ops::assign(host(), y, total);
  EXPECT_EQ(contents(y), (Ints{-420, -430}));
}

TEST(Graph, AChainCanBeFarLongerThanTheStack) {
  const auto x = tensor_of<double>({1});
  Expr total = x;
  for (int i = 0; i < 100'000; ++i) total = -std::move(total);
  EXPECT_EQ(total.code().size(), 100'001);
  ops::assign(host(), x, total + 1);
  EXPECT_EQ(contents(x)[0], 2);
}

TEST(Graph, CodeShowsWhatItsStepsCanSay) {
  const auto x = tensor_of<float>({1, 2, 3, 4}).reshaped({2, 2});
  const Expr twice = x * 2;
  const Expr formula = twice + ops::select(ops::column(), twice, 0.5);
  std::thread other([&] { EXPECT_EQ(formula.tensors().size(), 2); });
  EXPECT_EQ(formula.code(), "tn*ctn*n?+");
  EXPECT_EQ(formula.numbers(), (Values{2, 2, 0.5}));
  other.join();
  EXPECT_FERRY_ERROR(ops::sin(x).code(), kUnsupported, "no postfix code");
  EXPECT_FERRY_ERROR(Expr(x.block({{0, 2}, {0, 1}})).tensors(), kUnsupported, "strided view");
}

TEST(Graph, AMovedFormulaIsRefused) {
  Expr x = 1;
  const Expr y = std::move(x);
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  EXPECT_FERRY_ERROR(x + y, kInvalidArgument, "moved from");
}

/// Adds `Map` and `Reduce` to `backend`. They note their code, and hand the work to the host's own.
void add_spies(const std::string& backend, std::vector<std::string>& seen) {
  ops::implement<ops::Map>(backend, [&](const Stream&, const ops::Map& op) {
    seen.push_back(op.formula.code);
    return ops::try_run(host(), op);
  });
  ops::implement<ops::Reduce>(backend, [&](const Stream&, const ops::Reduce& op) {
    seen.push_back("reduce " + op.formula.code);
    return ops::try_run(host(), op);
  });
}

TEST(AddedImplementations, GetOnlyWhatFormulaCanSay) {
  expect_in_new_process([] {
    std::vector<std::string> seen;
    add_spies("sim", seen);
    const Stream s = open("sim");
    const auto x = tensor_of<float>({1, 2, 3, 4, 5, 6}).reshaped({2, 3});
    const SharedTensor<float> y({2, 3}), rows({2}), columns({1, 3});
    ops::assign(s, y, ops::sin(x));
    ops::assign(s, y, x + tensor_of<std::int64_t>({1}));
    ops::assign(s, y.block({{0, 2}, {0, 1}}), 1);
    ops::assign(s, SharedTensor<Half>({2, 3}), x);
    ops::min(s, x, rows);
    ops::sum(s, x, columns);
    EXPECT_TRUE(seen.empty());
    ops::assign(s, y, x * tensor_of<int>({1, 10}).reshaped({2, 1}) + ops::column());
    ops::sum(s, y, rows);
    EXPECT_EQ(seen, (std::vector<std::string>{"tt*c+", "reduce t"}));
    EXPECT_EQ(contents(rows), (std::vector<float>{9, 153}));
  });
}

TEST(AddedImplementations, StillMakeUpTheRowOperationsOfAPlugIn) {
  expect_in_new_process([] {
    std::vector<std::string> seen;
    add_spies("fake", seen);
    const Device device = fake_device();
    const auto y = tensor_of<float>({0.25, 0.75}), dy = tensor_of<float>({4, 8});
    ops::softmax_gradient(device, y, dy, y);
    EXPECT_EQ(seen, (std::vector<std::string>{"reduce tt*", "tt-t*"}));
    ops::swap(device, y, dy);
    EXPECT_EQ(contents(dy), (std::vector<float>{-0.75, 0.75}));
    EXPECT_EQ(contents(y), (std::vector<float>{4, 8}));
  });
}

TEST(Primitives, CanStillBeRunDirectly) {
  const AnyTensor x = tensor_of<float>({0, 0, 1, 3}), y(DType::kFloat32, {4});
  ops::run(open("sim"), ops::Softmax{x, y, 2, false});
  EXPECT_TRUE(matches(y, {0.5, 0.5, 1 / (1 + std::exp(2)), 1 / (1 + std::exp(-2))}));
}

}  // namespace
}  // namespace ferry::testing
