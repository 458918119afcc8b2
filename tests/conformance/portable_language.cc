// What a portable kernel's body may contain. Each body must give on the device what C++ gives.
#include <cassert>
#include <cfloat>

#include "tests/conformance/portable.h"

#define FERRY_TEST_TAPS 3

namespace ferry::conformance {
namespace {

namespace geometry {
FERRY_STRUCT(Point, { float x, y; });
FERRY_STRUCT(Circle, {
  Point centre;
  bool is_filled;
  std::int64_t number;
});
FERRY_FUNCTION(float, length, (const Point& p), { return sqrtf(p.x * p.x + p.y * p.y); });
FERRY_FUNCTION(float, length, (Point a, Point b), { return length(Point{a.x - b.x, a.y - b.y}); });
FERRY_FUNCTION(Point, turned, (Point p), { return {-p.y, p.x}; });
}  // namespace geometry

namespace words {
FERRY_FUNCTION(float, length, (float letters), { return letters + 100; });
}  // namespace words

using geometry::Circle;
using geometry::Point;
using Real = float;

FERRY_CONSTANT(int, kSlots, 2 + 2);
FERRY_CONSTANT(float, kThird, 1.0F / 3);
FERRY_GENERIC_FUNCTION(T, square, (T), (T x), { return x * x; });
FERRY_GENERIC_FUNCTION(To, rounded, (To, From), (From x), { return To(x + From(0.5F)); });
FERRY_GENERIC_FUNCTION(float, slope, (View), (View u, std::int64_t i),
                       { return u(min(i + 1, u.extent(0) - 1)) - u(i); });
FERRY_FUNCTION(void, halve, (int* n), { *n /= 2; });

FERRY_KERNEL(shapes,
             (Value(Circle, circle), In(Point, 1, points), Out(Point, 1, moved),
              Out(bool, 1, inside), InOut(Point, 0, total)),
             (i), {
               const Point& p = points(i);
               Point origin{};
               const auto far =
                   geometry::length(p, circle.centre) + words::length(0) - 100 + origin.x;
               inside(i) = circle.is_filled and far <= static_cast<float>(circle.number >> 40);
               moved(i) = {p.x, p.y};
               moved(i) = turned(moved(i));
               moved(i).x += 1;
               atomic_add(total().y, p.y);
             });

FERRY_KERNEL(statements, (In(Real, 1, x), Out(Real, 2, y), Value(bool, negate)), (i), {
  using Count = unsigned int;
  static constexpr float kWeights[FERRY_TEST_TAPS] = {1, 2, 4};
  Real sorted[kSlots]{};
  for (Count k = 0; k < kSlots; ++k) sorted[k] = x((i + k * 3) % x.extent(0));
  for (int a = 1; a < kSlots; a++) {
    for (int b = a; b > 0 && sorted[b] < sorted[b - 1]; --b) std::swap(sorted[b], sorted[b - 1]);
  }
  y(i, 0) = sorted[1] * kWeights[i % 3];

  int steps(0);
  int rest{int(i) + 1'000};
  while (true) {
    if (rest == 0) [[unlikely]] {
      break;
    }
    halve(&rest);
    ++steps;
  }
  switch (i % 3) {
    case 0:
      steps += 100;
      break;
    default:
      steps += (1LL << 33) % 7;
  }
  assert(steps > 0);
  y(i, 1) = Real(negate ? -steps : steps);

  // OpenCL reserves these names.
  const auto half = x(i) / 2, local = kThird;
  y(i, 2) = half * local + slope(x, i) + square(x(i)) + square(i) + rounded<int>(x(i));
  y(i, 3) = std::numeric_limits<Real>::max() == FLT_MAX &&
            std::numeric_limits<std::int16_t>::min() == -32768 && std::isinf(INFINITY) &&
            isnan(NAN) && INT64_MAX > 0;
});

FERRY_GENERIC_KERNEL(mathematics, (T), (In(T, 1, in), Out(T, 2, y)), (i), {
  const T x = in(i);
  const T all[] = {sqrt(x),
                   std::exp(x),
                   log(x),
                   sin(x),
                   cos(x),
                   tan(x),
                   asin(x),
                   acos(x),
                   atan(x),
                   sinh(x),
                   cosh(x),
                   tanh(x),
                   asinh(x),
                   atanh(x),
                   acosh(x + 1),
                   cbrt(x),
                   exp2(x),
                   expm1(x),
                   log2(x),
                   log10(x),
                   log1p(x),
                   erf(x),
                   erfc(x),
                   tgamma(x),
                   rsqrt(x),
                   fabs(-x),
                   abs(-x),
                   floor(9 * x),
                   ceil(9 * x),
                   trunc(9 * x),
                   round(9 * x),
                   rint(9 * x),
                   T(pow(x, 3)),
                   pow(x, x),
                   atan2(x, 1 - x),
                   hypot(x, x),
                   fmod(7 * x, T(2)),
                   fmin(x, T(0.5F)),
                   T(fmax(x, 0)),
                   copysign(x, -x),
                   fma(x, x, x),
                   ldexp(x, 3),
                   min(x, 1),
                   std::max<T>(x, 0.5F),
                   clamp(3 * x, 1, 2),
                   T(abs(-i)),
                   T(sqrt(i)),
                   expf(x),
                   T(lround(9 * x)),
                   T(isfinite(x) + signbit(-x)),
                   nearbyint(9 * x),
                   fdim(x, T(0.5F))};
  for (int k = 0; k < y.extent(1); ++k) y(i, k) = all[k];
});

FERRY_GENERIC_KERNEL(convert, (From, To), (In(From, 1, x), InOut(To, 1, y), Out(float, 1, z)), (i),
                     {
                       auto old = y(i);
                       y(i) = i % 2 == 0 ? x(i) : y(i);
                       y(i) *= 2;
                       old += 1;
                       To wide = square(y(i));
                       z(i) = wide + old;
                     });

TEST_P(Portable, HasStructsAndFunctions) {
  const auto points = tensor_of<Point>({{4, 5}, {7, 9}, {1, 1}});
  const SharedTensor<Point> moved({3});
  const SharedTensor<bool> inside({3});
  const auto total = tensor_of<Point>({{1, 2}}).reshaped({});
  parallel_for(stream, 3, shapes, Circle{{1, 1}, true, std::int64_t{6} << 40}, points, moved,
               inside, total);
  EXPECT_EQ(contents(inside), (std::vector{true, false, true}));
  EXPECT_EQ(contents(moved)[1].x, -8);
  EXPECT_EQ(contents(moved)[1].y, 7);
  EXPECT_EQ(contents(total)[0].y, 17);
}

TEST_P(Portable, HasLoopsBranchesAndArrays) {
  const auto x = tensor_of<float>({6, 3, 9, 1.5F, 12});
  const SharedTensor<float> y({5, 4});
  parallel_for(stream, 5, statements, x, y, true);
  const std::vector<float> got = contents(y);
  const std::vector<float> expected{3,  -110, 40, 1,    12, -11, 19.5F, 1,   12,  -11,
                                    88, 1,    3,  -110, 24, 1,   12,    -11, 174, 1};
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], expected[i], 1e-4) << i;
}

template <class T>
void expect_as_on_the_host(const Stream& stream, double tolerance) {
  const auto x =
      made_of<T>({8}, [](std::int64_t i) { return 0.07 + 0.11 * static_cast<double>(i); });
  const SharedTensor<T> here({8, 52});
  const SharedTensor<T> there({8, 52});
  parallel_for(host(), 8, mathematics, x, here);
  parallel_for(stream, 8, mathematics, x, there);
  const std::vector<T> expected = contents(here);
  const std::vector<T> got = contents(there);
  EXPECT_EQ(expected[0], std::sqrt(T(0.07)));
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double allowed = i % 52 == 47 ? 1e-5 : tolerance;  // That one is in float.
    EXPECT_NEAR(got[i], expected[i], allowed * (1 + std::abs(expected[i])))
        << "function " << i % 52;
  }
}

TEST_P(Portable, HasTheMathematicalFunctions) {
  expect_as_on_the_host<float>(stream, 1e-5);
  expect_as_on_the_host<double>(stream, 1e-13);
}

TEST_P(Portable, RoundsAHalfOnlyWhenItIsStored) {
  const auto x = tensor_of<float>({1 + 0x1p-11F, 0, 1 + 0x3p-11F, 0});
  const auto y = made_of<Half>({4}, [](std::int64_t i) { return 100 * i; });
  const SharedTensor<float> z({4});
  parallel_for(stream, 4, convert, x, y, z);
  const std::array<float, 4> stored{2, 200, 2 + 0x1p-8F, 600};
  EXPECT_TRUE(holds(y, [&](std::int64_t i) { return stored[i]; }));
  EXPECT_TRUE(holds(
      z, [&](std::int64_t i) { return stored[i] * stored[i] + static_cast<float>(100 * i + 1); }));
}

}  // namespace
}  // namespace ferry::conformance
