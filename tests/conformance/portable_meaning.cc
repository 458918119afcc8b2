// Bodies that would mean something else if a device took their text word for word.
#include <algorithm>
#include <bit>
#include <numbers>

#include "tests/conformance/portable.h"

namespace {
FERRY_STRUCT(Pair, { float low, high; });
}  // namespace

// These are in the global namespace on purpose.
FERRY_FUNCTION(Pair, max, (Pair a, Pair b), { return {max(a.low, b.low), max(a.high, b.high)}; });
FERRY_FUNCTION(int, clamp, (int x, int low, int high), { return x + low + high; });
FERRY_KERNEL(overload, (Out(float, 1, y)), (i), {
  y(0) = max(Pair{1, 4}, Pair{2, 3}).high;
  y(1) = clamp(0.5F, 0.0F, 1.0F);
  y(2) = clamp(5, 1, 2);
});

namespace ferry::conformance {
namespace {

FERRY_KERNEL(swaps, (InOut(int, 1, y), InOut(bool, 1, flags)), (i), {
  int digits[4] = {1, 2, 3, 4};
  for (int low = 0, high = 3; low < high;) std::swap(digits[low++], digits[high--]);
  int next[3] = {1, 2, 0};
  std::swap(next[0], next[next[0]]);
  y(0) = digits[0] * 1000 + digits[1] * 100 + digits[2] * 10 + digits[3];
  y(1) = next[0] * 100 + next[1] * 10 + next[2];
  std::swap(y(0), y(1));
  std::swap(flags(0), flags(1));
});

TEST_P(Portable, SwapEvaluatesEachSideOnce) {
  const auto y = tensor_of<int>({0, 0});
  const auto flags = made_of<bool>({2}, [](std::int64_t i) { return i == 0; });
  parallel_for(stream, 1, swaps, y, flags);
  EXPECT_EQ(contents(y), (std::vector{210, 4321}));
  EXPECT_EQ(contents(flags), (std::vector{false, true}));
}

FERRY_STRUCT(Cell, {
  bool is_on;
  int count;
});
FERRY_KERNEL(set_flags, (Value(Cell, first), Out(Cell, 1, cells), InOut(bool, 1, flags)), (i), {
  Cell cell = first;
  cell.is_on = cell.is_on ? first.count & (4 << 6 * i) : 0;
  cell.count = cell.is_on;
  cells(i) = cell;
  flags(i) &= 2 + i;
});

TEST_P(Portable, ABoolIsZeroOrOne) {
  const SharedTensor<Cell> cells({2});
  const auto flags = made_of<bool>({2}, [](std::int64_t /*i*/) { return true; });
  parallel_for(stream, 2, set_flags, Cell{true, 0x104}, cells, flags);
  EXPECT_EQ(contents(cells)[0].count, 1);
  EXPECT_EQ(contents(cells)[1].count, 1);
  EXPECT_EQ(contents(flags), (std::vector{false, true}));
}

FERRY_GENERIC_KERNEL(add_one, (T), (InOut(T, 1, y)), (i), {
  const T& old = y(i);
  y(i) = old + 1;
});

TEST_P(Portable, AReferenceToAHalfOutlivesItsStatement) {
  const auto y = made_of<Half>({9}, [](std::int64_t i) { return i; });
  parallel_for(stream, 9, add_one, y);
  EXPECT_TRUE(holds(y, [](std::int64_t i) { return i + 1; }));
}

FERRY_FUNCTION(int, next, (int& state, const int& step), { return state += step; });
FERRY_GENERIC_FUNCTION(T, next_two, (T), (T & state), {
  next(state, 1);
  return next(state, 1);
});
FERRY_KERNEL(refer, (InOut(int, 1, y), InOut(Cell, 1, cells)), (i), {
  const int& now = y(i);
  const float& before = y(i);
  int& same = y(i);
  same += 5;
  auto& cell = cells(i);
  int sums[2] = {now, int(before)};
  int& first = sums[0];
  {
    const int now = 100;
    first += now;
  }
  next_two(first);
  cell.count = sums[0] * 100 + sums[1] * 10 + now;
  atomic_add(same, 1);
});

TEST_P(Portable, AReferenceIsNotACopy) {
  const auto y = made_of<int>({many()}, [](std::int64_t /*i*/) { return 1; });
  const auto cells = tensor_of(std::vector<Cell>(many()));
  parallel_for(stream, many(), refer, y, cells);
  EXPECT_TRUE(holds(y, [](std::int64_t /*i*/) { return 7; }));
  EXPECT_EQ(contents(cells).back().count, 10816);
}

TEST_P(Portable, AGlobalFunctionOverloadsTheBuiltInOnes) {
  const SharedTensor<float> y({3});
  parallel_for(stream, 1, overload, y);
  EXPECT_EQ(contents(y), (std::vector<float>{4, 0.5F, 8}));
}

namespace rough {
FERRY_FUNCTION(float, exp, (float x), { return 1 + x; });
FERRY_CONSTANT(int, kTerms, 2);
}  // namespace rough

FERRY_KERNEL(import_names, (Out(float, 1, y)), (i), {
  using namespace rough;
  using rough::exp;
  y(i) = exp(2.0F) * kTerms + std::exp(0.0F);
});

TEST_P(Portable, FollowsUsingInABody) {
  const SharedTensor<float> y({1});
  parallel_for(stream, 1, import_names, y);
  EXPECT_EQ(contents(y)[0], 7);
}

FERRY_KERNEL(declare, (Out(int, 1, y)), (i), {
  int weights[3] = {1, 2, 3};
  for (int& weight : weights) weight *= 2;
  int sum = 0;
  for (const auto weight : weights)
    for (const int sign : {-1, 3}) sum += sign * weight;
  if (const int rest = int(i) % 3) {
    sum += rest * 100;
  } else if (const int twice = 2 * sum; twice > 0) {
    sum = twice;
  }
  y(i) = sum;
});

TEST_P(Portable, HasRangeLoopsAndConditionsThatDeclare) {
  const SharedTensor<int> y({3});
  parallel_for(stream, 3, declare, y);
  EXPECT_EQ(contents(y), (std::vector{48, 124, 224}));
}

FERRY_KERNEL(use_library, (In(float, 1, x), Out(std::int64_t, 1, y)), (i), {
  y(0) = std::bit_cast<std::uint32_t>(x(0));
  y(1) = std::bit_cast<unsigned int>(std::numbers::pi_v<float>);
  y(2) = llround(std::max({x(0), 7.5F, std::bit_cast<float>(0x40000000)}));
  y(3) = llrint(100 * float(std::numbers::e));
});

TEST_P(Portable, HasBitCastsNamedNumbersAndLists) {
  const SharedTensor<std::int64_t> y({4});
  parallel_for(stream, 1, use_library, tensor_of<float>({1}), y);
  EXPECT_EQ(contents(y), (std::vector<std::int64_t>{0x3F800000, 0x40490FDB, 8, 272}));
}

}  // namespace
}  // namespace ferry::conformance
