// What the kit leaves out: errors, fallbacks, and the loops as an optimising compiler builds them.
#include <fstream>
#include <thread>

#include "ferry/kernels/kernels.h"
#include "tests/support/fake_backend.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using std::int64_t;

FERRY_KERNEL(shifted, (In(int, 2, source), Out(int, 2, target), Value(int, by)), (i, j),
             { target(i, j) = source(i, j + by); });
FERRY_KERNEL(increment, (InOut(int, 2, x)), (i, j), { x(i, j) += 1; });
FERRY_GENERIC_KERNEL(total, (T), (In(T, 1, x), Sum(T, sum)), (i), { sum += x(i); });
FERRY_KERNEL(count, (In(int, 1, keys), InOut(int, 1, bins)), (i),
             { atomic_add(bins(keys(i) % bins.extent(0)), 1); });
FERRY_KERNEL(mark, (InOut(int64_t, 1, marks)), (i), {
  if ((i & 0x7FFFFFFF) == 5) marks(i >> 31) = i;
});
FERRY_GENERIC_KERNEL(convert, (From, To), (In(From, 1, x), Out(To, 1, y)), (i), { y(i) = x(i); });

FERRY_STRUCT(Body, { float speed, place; });
FERRY_KERNEL(advance, (In(Body, 1, from), Out(Body, 1, to)), (i), {
  to(i).speed = from(i).speed + 1;
  to(i).place = from(i).place + from(i).speed;
});
FERRY_KERNEL(advance_rows, (InOut(Body, 2, rows), Value(int, from), Value(int, to)), (i), {
  rows(to, i).speed = rows(from, i).speed + 1;
  rows(to, i).place = rows(from, i).place + rows(from, i).speed;
});

int known_only_to_the_host(int x) { return x; }

namespace plain {
constexpr int kTile = 8;
}
namespace unrelated {
FERRY_CONSTANT(int, kTile, 32);
}
FERRY_KERNEL(namesake, (Out(int, 1, x)), (i), { x(i) = plain::kTile; });

constexpr int kRefusedLine = __LINE__ + 5;
// clang-format off
FERRY_KERNEL(refused, (InOut(int, 1, x)), (i), {
  // A comment; with a semicolon.
  x(i) += INT8_MAX;
  x(i) = known_only_to_the_host(x(i));
  x(i) += 1;
});
// clang-format on

template <class Kernel, class... Arguments>
constexpr bool kRuns =
    requires(Stream s, Kernel k, Arguments... a) { parallel_for(s, 1, k, a...); };
template <class Kernel, class... Arguments>
constexpr bool kReduces =
    requires(Stream s, Kernel k, Arguments... a) { parallel_reduce(s, 1, k, a...); };

TEST(ParallelFor, AWrongTypeOrCountDoesNotCompile) {
  using Shifted = decltype(shifted);
  using Tensor = SharedTensor<int>;
  EXPECT_TRUE((kRuns<Shifted, Tensor, TensorView<int>, int64_t>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, Tensor>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, Tensor, int, int>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, SharedTensor<float>, int>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, AnyTensor, int>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, Tensor, float>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, Tensor, Tensor>));
  EXPECT_FALSE((kRuns<Shifted, Tensor, int, int>));
  EXPECT_FALSE((kReduces<Shifted, Tensor, Tensor, int>));
  EXPECT_TRUE((kReduces<decltype(total), Tensor, Tensor>));
  EXPECT_FALSE((kReduces<decltype(total), Tensor, SharedTensor<float>>));
  EXPECT_FALSE((kRuns<decltype(total), Tensor, Tensor>));
}

TEST(ParallelFor, NamesWhatIsWrongAndChangesNothing) {
  const Device device = open("sim");
  const auto x = tensor_of(ramp(6)).reshaped({2, 3});
  const auto flat = x.reshaped({6});
  EXPECT_FERRY_ERROR(parallel_for(device, {2, 3}, shifted, x, flat, 0), kInvalidShape,
                     "parameter 'target' has rank 2, and its argument has shape [6]");
  EXPECT_FERRY_ERROR(parallel_for(device, 6, shifted, x, x, 0), kInvalidShape,
                     "(i, j), and the range has rank 1");
  EXPECT_FERRY_ERROR(parallel_for(device, {1, 1, 1, 1, 1}, shifted, x, x, 0), kInvalidShape,
                     "rank 5");
  EXPECT_FERRY_ERROR(parallel_for(device, {2, -1}, shifted, x, x, 0), kInvalidShape, "axis 1");
  EXPECT_FERRY_ERROR(parallel_for(device, {INT64_MAX, 2}, shifted, x, x, 0), kInvalidShape, "2^62");
  EXPECT_FERRY_ERROR(parallel_for(device, {2, 3}, shifted, x, x, 1U << 31), kInvalidArgument,
                     "'by' does not fit in int32");
  EXPECT_FERRY_ERROR(parallel_reduce(device, 6, total, flat, flat), kInvalidShape,
                     "'sum' is a result of one element");
  EXPECT_FERRY_ERROR(parallel_for(device, {2, 3}, shifted, SharedTensor<int>({2, 3}), x, 0),
                     kUninitialized, "never written");
  EXPECT_EQ(contents(x), ramp(6));
}

TEST(ParallelFor, SkipsTheElementsBeforeARangeThatEndsWithItsViews) {
  for (const auto& [top, left] : {std::pair{0, 2}, {2, 0}}) {
    const auto x = tensor_of(Ints(20, 0)).reshaped({4, 5});
    parallel_for(host(), {{top, 4}, {left, 5}}, increment, x);
    Ints expected(20);
    for (int i = 0; i < 20; ++i) expected[i] = i / 5 >= top && i % 5 >= left;
    EXPECT_EQ(contents(x), expected);
  }
}

TEST(ParallelFor, OnSimAnIndexOutsideAViewFailsTheStream) {
  // The element exists in the tensor, but not in the view.
  const auto source = tensor_of(ramp(8)).reshaped({1, 8}).block({{0, 1}, {2, 5}});
  for (const auto& [by, index] : {std::pair{1, "(0, 3)"}, {-1, "(0, -1)"}}) {
    const Stream stream = sim::new_device().new_stream();
    const SharedTensor<int> target({1, 3});
    parallel_for(stream, {1, 3}, shifted, source, target, by);
    EXPECT_FERRY_ERROR(stream.synchronize(), kInvalidArgument, "kernel 'shifted'");
    EXPECT_FERRY_ERROR(contents(target), kInvalidArgument,
                       std::string("index ") + index + " is outside parameter 'source'");
  }
}

TEST(ParallelFor, OnSimAnAxisThatAViewLacksFailsTheStream) {
  FERRY_KERNEL(measure, (Out(int, 1, y)), (i), { y(i) = int(y.extent(1)); });
  const Stream stream = sim::new_device().new_stream();
  parallel_for(stream, 1, measure, SharedTensor<int>({1}));
  EXPECT_FERRY_ERROR(stream.synchronize(), kInvalidArgument, "parameter 'y' has no axis 1");
}

TEST(ParallelFor, AFaultWhileEnqueuingLeavesTheTensorsAlone) {
  const Device device = sim::new_device();
  const auto x = tensor_of(ramp(4)).reshaped({2, 2});
  const auto y = tensor_of(Ints(4, 7)).reshaped({2, 2});
  sim::fail_nth(device, 1, sim::Call::kEnqueue);
  EXPECT_FERRY_ERROR(parallel_for(device, {2, 2}, shifted, x, y, 0), kDevice, "");
  EXPECT_EQ(contents(y), Ints(4, 7));
}

class Compiling : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Compiling, ::testing::Values("cuda", "opencl"));

TEST_P(Compiling, ARefusedBodyNamesTheUsersFileAndLine) {
  const std::vector<std::string> present = first_device_of_each_backend();
  if (std::ranges::count(present, GetParam() + ":0") == 0)
    GTEST_SKIP() << "there is no such device";
  const Device device = open(GetParam());
  const auto x = tensor_of(ramp(3));
  const auto place = [&](int line) {
    return "parallel_test.cc" + std::string(GetParam() == "cuda" ? "(" : ":") +
           std::to_string(line);
  };
  EXPECT_FERRY_ERROR(parallel_for(device, 3, refused, x), kCompile, "known_only_to_the_host");
  if (std::ifstream(__FILE__)) {
    EXPECT_FERRY_ERROR(parallel_for(device, 3, refused, x), kCompile, place(kRefusedLine));
  }
  EXPECT_FERRY_ERROR(parallel_for(device, 3, namesake, x), kCompile, "plain_kTile_is_not_portable");
  const ScopedVariable elsewhere("BUILD_WORKSPACE_DIRECTORY", "/nonexistent");
  EXPECT_FERRY_ERROR(parallel_for(device, 3, refused, x), kCompile,
                     "kernel 'refused' (kernels/parallel_test.cc:");
  EXPECT_EQ(contents(x), ramp(3));
}

TEST(ParallelFor, TheReportSaysWhenTheHostDidTheWork) {
  const ScopedVariable report("FERRY_REPORT", "1");
  const auto run = [] {
    const SharedTensor<int> sum({});
    parallel_reduce(fake_device(), 4, total, tensor_of(ramp(4)), sum);
    std::exit(contents(sum)[0]);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(6),
              "kernel 'total' fell back from fake:0 to the host");
}

class Everywhere : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Everywhere, ::testing::ValuesIn(first_device_of_each_backend()),
                         DeviceLabel());

TEST_P(Everywhere, RunsMoreThanTwoToThe32Points) {
#ifdef FERRY_CHECKS
  GTEST_SKIP() << "too slow under a sanitizer";
#endif
  const auto marks = tensor_of(std::vector<int64_t>(3));
  parallel_for(open(GetParam()), (int64_t{1} << 32) + 6, mark, marks);
  EXPECT_EQ(contents(marks), (std::vector<int64_t>{5, 0x80000005, 0x100000005}));
}

TEST_P(Everywhere, APointSeesItsOwnWritesUnderAnotherName) {
  const Device device = open(GetParam());
  const auto bodies = tensor_of(std::vector<Body>(67, {1, 1}));
  parallel_for(device, 67, advance, bodies, bodies);
  for (const Body body : contents(bodies)) ASSERT_EQ(body.place, 3);
  parallel_for(device, 67, advance_rows, bodies.reshaped({1, 67}), 0, 0);
  for (const Body body : contents(bodies)) ASSERT_EQ(body.place, 6);
}

TEST_P(Everywhere, ManyThreadsMayCallOneKernel) {
  const Device device = open(GetParam());
  const auto keys = tensor_of(ramp(60'000));
  const auto bins = tensor_of(Ints(6));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      const Stream stream = device.new_stream();
      const SharedTensor<int> sum({});
      for (int round = 0; round < 5; ++round) {
        parallel_for(stream, keys.shape(), count, keys, bins);
        parallel_reduce(stream, keys.shape(), total, keys, sum);
      }
      EXPECT_EQ(contents(sum)[0], 30'000 * 59'999);
    });
  }
  threads.clear();
  EXPECT_EQ(contents(bins), Ints(6, 200'000));
}

template <class T>
void expect_exact_conversions(const Device& device) {
  std::vector<T> all(1 << 16);
  for (std::size_t i = 0; i < all.size(); ++i) all[i].bits = static_cast<std::uint16_t>(i);
  const SharedTensor<float> wide({all.size()});
  parallel_for(device, wide.shape(), convert, tensor_of(all), wide);
  // Each value, the point halfway to the next, and that point's two neighbours.
  std::vector<float> cases = contents(wide);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const float value = all[i];
    ASSERT_TRUE(std::isnan(value) ? std::isnan(cases[i]) : cases[i] == value) << i;
    const float halfway = value + (all[(i + 1) % all.size()] - value) / 2;
    cases.insert(cases.end(),
                 {halfway, std::nextafter(halfway, 0.0F), std::nextafter(halfway, 2 * halfway)});
  }
  cases.insert(cases.end(), {65519.0F, 65520.0F, 3.4e38F});
  const SharedTensor<T> narrow({cases.size()});
  parallel_for(device, narrow.shape(), convert, tensor_of(cases), narrow);
  const std::vector<T> got = contents(narrow);
  for (std::size_t i = 0; i < got.size(); ++i)
    ASSERT_TRUE(std::isnan(cases[i]) ? std::isnan(got[i]) : got[i].bits == T(cases[i]).bits)
        << cases[i];
}

TEST_P(Everywhere, ConvertsHalvesAsTheirOwnTypesDo) {
  expect_exact_conversions<Half>(open(GetParam()));
  expect_exact_conversions<BFloat16>(open(GetParam()));
}

}  // namespace
}  // namespace ferry::testing
