// The plans for an NVIDIA card, and whether their source compiles. Neither needs the card.
#include "ferry/kernels/detail/plan.h"

#include <locale>
#include <regex>

#include "ferry/backends/cuda/detail/nvrtc.h"
#include "ferry/kernels/detail/source.h"
#include "tests/support/helpers.h"

namespace ferry::detail::portable {
namespace {

using std::int64_t;

FERRY_GENERIC_KERNEL(add, (T), (In(T, 2, x), InOut(T, 2, y)), (i, j), { y(i, j) += x(i, j); });
FERRY_KERNEL(guarded, (In(float, 1, x), InOut(float, 1, y)), (i), {
  if (i < x.extent(0)) y(i) = x(i);
});
FERRY_KERNEL(slope, (In(float, 2, u), Out(float, 2, v)), (i, j),
             { v(i, j) = u(i, j + 2) - u(i, j); });
FERRY_KERNEL(dot, (In(double, 1, x), Sum(double, sum)), (i), { sum += x(i) * sqrt(x(i)); });
FERRY_KERNEL(total, (In(float, 2, x), Sum(float, sum)), (i, j), { sum += x(i, j); });
FERRY_KERNEL(count, (In(int, 1, keys), InOut(float, 1, bins)), (i),
             { atomic_add(bins(keys(i)), 1); });
FERRY_KERNEL(count_and_sum, (In(int, 1, keys), InOut(int, 1, bins), Sum(int, sum)), (i), {
  atomic_add(bins(keys(i)), 1);
  sum += keys(i);
});
FERRY_KERNEL(take_place, (InOut(int, 1, keys), InOut(int, 1, bins)), (i),
             { keys(i) = atomic_add(bins(keys(i)), 1); });

FERRY_GENERIC_FUNCTION(T, draw, (T), (int* seed), { return T(++*seed); });

#define FERRY_TEST_ROWS(name, ...)                                 \
  FERRY_KERNEL(name, (In(float, 2, x), InOut(float, 1, y)), (i), { \
    float sum = 0;                                                 \
    __VA_ARGS__;                                                   \
    y(i) = sum;                                                    \
  })
// clang-format off
FERRY_TEST_ROWS(squares, for (int k = 0; k < x.extent(1); ++k) { const float a = x(i, k); sum += a * a; });
FERRY_TEST_ROWS(horner, for (int k = 0; k < x.extent(1); ++k) sum += sum * x(i, k));
FERRY_TEST_ROWS(writes_first, y(i) += 1; for (int k = 0; k < x.extent(1); ++k) sum += x(i, k));
FERRY_TEST_ROWS(stops, for (int k = 0; k < x.extent(1); ++k) { if (x(i, k) < 0) break; sum += x(i, k); });
FERRY_TEST_ROWS(skips, for (int k = 0; k < x.extent(1); ++k) sum += x(i, k++));
FERRY_TEST_ROWS(columns, for (int k = 0; k < x.extent(0); ++k) sum += x(k, i));
FERRY_TEST_ROWS(truncates, int whole = 0; for (int k = 0; k < x.extent(1); ++k) whole += x(i, k); sum = whole);
FERRY_TEST_ROWS(draws, int seed = 0; for (int k = 0; k < x.extent(1); ++k) sum += draw<float>(&seed) * x(i, k));
// clang-format on

/// Its elements do not matter, since nothing runs.
template <class T>
SharedTensor<T> tensor(const Shape& shape) {
  SharedTensor<T> made(shape);
  made.write_only(host()).release();
  return made;
}

class Planning : public ::testing::Test {
 protected:
  template <class Kernel, class... Tensors>
  Variant plan(const Indices& range, Kernel /*kernel*/, const Tensors&... tensors) {
    const void* const arguments[]{static_cast<const HandleBase*>(&tensors)...};
    Call call(range, CallerOf<Kernel, Tensors...>::site, arguments);
    call.join_axes();
    Target target({"cuda", 0, "NVIDIA", HardwareType::kGpu, 2}, call.program);
    if (call.program.reduces) target.most_blocks = most_blocks_to_reduce(call, target);
    const Device cpu = host();
    const Where where = cpu;
    Operands operands(call);
    operands.open(Place(where));
    const Variant variant = Plan(call, target, operands).variant;
    sources_.push_back(source_for(call.program, variant, kDialect));
    return variant;
  }

  const std::string& last_source() const { return sources_.back(); }

  void TearDown() override {
    try {
      for (const std::string& source : sources_)
        EXPECT_NE(
            cuda::detail::compile_source({0, "", 9, 0, 0, 2, 13000}, source, options_for(kDialect)),
            "");
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported) throw;
      GTEST_SKIP() << error.what();
    }
  }

 private:
  static constexpr Dialect kDialect{.is_cuda = true, .is_nvidia = true};
  std::vector<std::string> sources_;
};

TEST_F(Planning, LoadsVectorsOnlyWhereAllAreAligned) {
  const auto x = tensor<Half>({3000, 3});
  const auto y = tensor<Half>({3000, 3});
  EXPECT_EQ(plan(x.shape(), add, x, y).vector, 8);
  const Variant shifted = plan({2999, 3}, add, x.slice(1, 3000), y.slice(0, 2999));
  EXPECT_EQ(shifted.vector, 1);
  EXPECT_TRUE(shifted.views[0].is_staged);
}

TEST_F(Planning, TellsTheSameViewFromOneThatOverlaps) {
  const auto x = tensor<int64_t>({100, 100});
  const Variant in_place = plan(x.shape(), add, x, x);
  EXPECT_EQ(in_place.views[1].same_as, 0);
  EXPECT_FALSE(in_place.has_overlaps);
  const Variant overlapping = plan({99, 100}, add, x.slice(1, 100), x.slice(0, 99));
  EXPECT_TRUE(overlapping.has_overlaps);
  EXPECT_FALSE(overlapping.views[0].is_staged);
}

TEST_F(Planning, LoadsNothingThatTheBodyGuards) {
  EXPECT_FALSE(plan(9000, guarded, tensor<float>({10}), tensor<float>({9000})).views[0].is_staged);
}

TEST_F(Planning, ReadsAStencilInTheWidestChunksThatItsRowsAllow) {
  const auto v = tensor<float>({64, 256});
  EXPECT_EQ(plan(v.shape(), slope, tensor<float>({64, 260}), v).views[0].chunk, 4);
  EXPECT_EQ(plan(v.shape(), slope, tensor<float>({64, 258}), v).views[0].chunk, 2);
  EXPECT_EQ(plan(v.shape(), slope, tensor<float>({64, 259}), v).views[0].chunk, 0);
}

TEST_F(Planning, ReducesFewPointsInOneBlock) {
  EXPECT_FALSE(plan(100, dot, tensor<double>({100}), tensor<double>({})).has_partials);
  EXPECT_TRUE(plan(99'999, dot, tensor<double>({99'999}), tensor<double>({})).has_partials);
}

TEST_F(Planning, SharesALongReductionEvenlyAmongBlocks) {
  EXPECT_TRUE(plan(99'999, dot, tensor<double>({99'999}), tensor<double>({})).interleaves);
}

TEST_F(Planning, LoopsIfTheGridIsTooSmallAlongAnyAxis) {
  const auto x = tensor<float>({999, 999});
  const auto sum = tensor<float>({});
  EXPECT_FALSE(plan({2, 2}, total, x, sum).repeats);
  EXPECT_TRUE(plan({999, 998}, total, x, sum).repeats);
  // The axes of a whole tensor are joined into one row, so only that row is too long.
  EXPECT_TRUE(plan(x.shape(), total, x, sum).repeats);
}

TEST_F(Planning, IgnoresTheGlobalLocale) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\1"; }
  };
  const auto x = tensor<Half>({3000, 3});
  const std::locale before = std::locale::global({std::locale(), new Grouping});
  EXPECT_EQ(plan(x.shape(), add, x, x).vector, 8);
  std::locale::global(before);
}

TEST_F(Planning, CopiesBinsUnlessTheirValuesAreUsed) {
  const auto keys = tensor<int>({99'999});
  EXPECT_GT(plan(keys.shape(), count, keys, tensor<float>({64})).views[1].copies, 1);
  EXPECT_EQ(plan(keys.shape(), count, keys, tensor<float>({99'999})).views[1].copies, 0);
  EXPECT_EQ(plan(keys.shape(), take_place, keys, tensor<int>({64})).views[1].copies, 0);
}

TEST_F(Planning, LeavesRoomForAReductionBesideCopiedBins) {
  const auto keys = tensor<int>({99'999});
  const Variant variant =
      plan(keys.shape(), count_and_sum, keys, tensor<int>({64}), tensor<int>({}));
  ASSERT_EQ(variant.most_threads, 1024);
  std::smatch board;
  ASSERT_TRUE(std::regex_search(last_source(), board, std::regex(R"(ulong board\[(\d+) \+ 1\])")));
  EXPECT_LT((std::stoi(board[1]) + 1) * 8, kSharedBytesToReduce);
}

TEST_F(Planning, SharesALoopOnlyIfItsOrderCannotMatter) {
  const auto x = tensor<float>({200, 200});
  const auto y = tensor<float>({200});
  EXPECT_EQ(plan(200, squares, x, y).lanes, 32);
  EXPECT_EQ(plan(200, horner, x, y).passes, 1);
  EXPECT_EQ(plan(200, writes_first, x, y).passes, 1);
  EXPECT_EQ(plan(200, stops, x, y).passes, 1);
  EXPECT_EQ(plan(200, draws, x, y).passes, 1);
  EXPECT_EQ(plan(200, skips, x, y).passes, 1);
  EXPECT_EQ(plan(200, columns, x, y).passes, 1);
  EXPECT_EQ(plan(200, truncates, x, y).passes, 1);
}

}  // namespace
}  // namespace ferry::detail::portable
