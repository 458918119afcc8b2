// A call that has the form of an earlier one repeats its launches, and must still heed all that
// differs.
#include <thread>

#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using std::int64_t;

class Repeats : public Drawn {
 protected:
  static AnyTensor counting(const Shape& shape, double first = 0) {
    Values values(shape.size());
    std::iota(values.begin(), values.end(), first);
    return dense_of(DType::kFloat32, shape, values);
  }
  void expect_scaled_sum(const AnyView& out, const AnyView& x, const AnyView& y, double factor) {
    Values expected = contents_of(x);
    std::ranges::transform(expected, contents_of(y), expected.begin(),
                           [&](double a, double b) { return factor * a + b; });
    ops::assign(s, out, x * factor + y);
    EXPECT_TRUE(matches(out, expected));
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Repeats);

TEST_P(Repeats, TakeOtherTensorsAndNumbers) {
  for (const double factor : {0.5, 1.5, -2.25, 0.5})
    expect_scaled_sum(counting({64}), counting({64}, factor), counting({64}, 7), factor);
}

TEST_P(Repeats, HeedWhichOperandsAreTheSame) {
  const AnyTensor all = counting({72}), x = all.slice(0, 64), y = counting({64}, 3),
                  out = counting({64});
  for (int round = 0; round < 2; ++round) {
    expect_scaled_sum(out, x, x, 0.5);
    expect_scaled_sum(out, x, y, 0.5);
    expect_scaled_sum(x, x, y, 0.5);
    expect_scaled_sum(y, x, y, 0.5);
    expect_scaled_sum(all.slice(8, 72), x, y, 0.5);
  }
}

TEST_P(Repeats, HeedAlignmentAndStrides) {
  const AnyTensor all = counting({80}), wide = counting({8, 12}), wider = counting({8, 13});
  ops::assign(s, all, all + 1);
  for (const int64_t first : {0, 4, 1, 1, 2, 0})
    expect_scaled_sum(counting({64}), all.slice(first, first + 64), counting({64}), 0.5);
  const std::vector<Interval> box{{0, 8}, {0, 8}};
  for (const AnyView& x :
       {wide.block(box), wide.block(box), wider.block(box), wider.block(box).permute({1, 0})})
    expect_scaled_sum(counting({8, 8}), x, counting({8, 8}), 0.5);
}

TEST_P(Repeats, SeeWhatTheHostWroteAndRefuseWhatNobodyDid) {
  const AnyTensor x = counting({64}), y = counting({64}), out = counting({64});
  for (int round = 0; round < 3; ++round) {
    ops::assign(host(), x, x + 1);
    expect_scaled_sum(out, x, y, 0.5);
  }
  const Values before = contents_of(out);
  EXPECT_FERRY_ERROR(ops::assign(s, out, AnyTensor(DType::kFloat32, {64}) * 0.5 + y),
                     kUninitialized, "");
  EXPECT_TRUE(matches(out, before));
}

TEST_P(Repeats, HeedABudgetThatWasSetSince) {
  if (device.is_host()) GTEST_SKIP() << "the host holds every operand anyway";
  const Shape shape{1 << 18};
  expect_scaled_sum(counting(shape), counting(shape), counting(shape), 0.5);
  device.set_memory_budget(1 << 20);
  expect_scaled_sum(counting(shape), counting(shape, 1), counting(shape), 0.5);
  device.set_memory_budget(UINT64_MAX);
}

TEST_P(Repeats, OfSeveralKernelsGiveTheBitsOfAFirstCall) {
  for (const Extents& shape : {Extents{5, 40}, Extents{1, 70'000}}) {
    const AnyView gain = array(DType::kFloat32, {shape[1]}).view;
    for (const double epsilon : {1e-5, 1e-5, 0.5}) {
      const AnyView x = array(DType::kFloat32, shape).view, dy = array(DType::kFloat32, shape).view;
      const auto run = [&] {
        const AnyView y = output(DType::kFloat32, shape), dx = output(DType::kFloat32, shape),
                      dgain = output(DType::kFloat32, {shape[1]}),
                      dbias = output(DType::kFloat32, {shape[1]}),
                      total = output(DType::kFloat32, {});
        ops::layer_norm(s, x, gain, gain, y, epsilon);
        ops::layer_norm_gradient(s, x, gain, dy, dx, dgain, dbias, epsilon);
        ops::sum(s, x * epsilon, total);
        return std::array{contents_of(y), contents_of(dx), contents_of(dgain), contents_of(dbias),
                          contents_of(total)};
      };
      const auto repeated = run();
      // A new thread remembers nothing.
      std::thread([&] { EXPECT_TRUE(run() == repeated); }).join();
    }
  }
}

TEST_P(Repeats, GiveTheBitsOfAFirstCallUnderANewBudget) {
  if (device.is_host()) GTEST_SKIP() << "the host holds every operand anyway";
  const AnyView x = array(DType::kFloat32, {1, 20'000}).view,
                gain = array(DType::kFloat32, {20'000}).view;
  const auto run = [&] {
    const AnyView y = output(DType::kFloat32, {1, 20'000});
    ops::layer_norm(s, x, gain, gain, y);
    return contents_of(y);
  };
  run();
  device.set_memory_budget(1 << 20);
  const Values repeated = run();
  std::thread([&] { EXPECT_TRUE(run() == repeated); }).join();
  device.set_memory_budget(UINT64_MAX);
}

TEST_P(Repeats, GoOnWhileAThreadEnds) {
  struct Last {
    ~Last() { work(); }
    std::function<void()> work;
  };
  const AnyTensor x = counting({4});
  std::thread([&] {
    thread_local const Last last{[&] { ops::assign(s, x, x + 1); }};
    last.work();
    last.work();
  }).join();
  EXPECT_TRUE(matches(x, {3, 4, 5, 6}));
}

}  // namespace
}  // namespace ferry::testing
