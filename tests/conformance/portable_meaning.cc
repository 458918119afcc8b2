// Bodies that would mean something else if a device took their text word for word.
#include "tests/conformance/portable.h"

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

}  // namespace
}  // namespace ferry::conformance
