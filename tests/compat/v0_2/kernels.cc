// A user's program with portable kernels, as release 0.2 describes them. Its arguments are devices.
#include "ferry/kernels/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <limits>
#include <numbers>
#include <span>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/ferry.h"

namespace {

using ferry::ErrorCode;
using Tensor = ferry::SharedTensor<float>;
using Floats = std::vector<float>;
using Ints = std::vector<int>;

FERRY_KERNEL(scale, (In(float, 2, x), Out(float, 2, y), Value(float, a)), (i, j),
             { y(i, j) = a * x(i, j); });

FERRY_KERNEL(blur, (In(float, 2, u), InOut(float, 2, v)), (i, j),
             { v(i, j) += u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1); });

FERRY_KERNEL(number, (Out(int, 4, x), Value(std::int16_t, first)), (i, j, k, l),
             { x(i, j, k, l) = first + int(8 * i + 4 * j + 2 * k + l); });

void use_ranges(const ferry::Stream& s) {
  const Tensor u = tensor({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}), v({3, 3});
  ferry::parallel_for(s, v.shape(), scale, u.permute({1, 0}), v, 2);
  expect(values(v) == Floats{2, 8, 14, 4, 10, 16, 6, 12, 18});
  const ferry::TensorView<float> corner = v.block({{0, 1}, {1, 3}});
  ferry::parallel_for(s, {1, 2}, scale, corner, corner, 0.5);
  ferry::parallel_for(s, {{1, 2}, {1, 2}}, blur, u, v);
  const std::vector<ferry::Interval> middle{{1, 2}, {1, 2}};
  ferry::parallel_for(s, std::span<const ferry::Interval>(middle), blur, u, v);
  const ferry::Indices nothing{0, 3};
  ferry::parallel_for(s, nothing, scale, u, v, 0);
  expect(values(v) == Floats{2, 4, 7, 4, 50, 16, 6, 12, 18});

  const ferry::SharedTensor<int> x({2, 1, 1, 2});
  ferry::parallel_for(s, x.shape(), number, x, 100);
  expect_error(ErrorCode::kInvalidArgument,
               [&] { ferry::parallel_for(s, x.shape(), number, x, 100'000); });
  expect_error(ErrorCode::kInvalidShape, [&] { ferry::parallel_for(s, 2, number, x, 0); });
  expect_error(ErrorCode::kInvalidShape,
               [&] { ferry::parallel_for(s, x.shape(), number, x.reshaped({4}), 0); });
  expect(values<int>(x) == Ints{100, 101, 108, 109});
}

FERRY_GENERIC_KERNEL(summary, (T), (In(T, 1, x), Sum(T, total), Minimum(T, low), Maximum(T, high)),
                     (i), {
                       total += x(i);
                       low = min(low, x(i));
                       high = max(high, x(i));
                     });

FERRY_GENERIC_KERNEL(divide, (From, To), (In(From, 1, x), In(float, 0, by), Out(To, 1, y)), (i),
                     { y(i) = To(x(i) / by()); });

void use_reductions(const ferry::Stream& s) {
  const Tensor x = tensor({4}, {3, -1, 4, 2}), total({}), ends({2});
  ferry::parallel_reduce(s, 4, summary, x, total, ends.slice(0, 1), ends.slice(1, 2));
  expect(values(total) == Floats{8} && values(ends) == Floats{-1, 4});

  const ferry::SharedTensor<ferry::Half> shares({4});
  const ferry::SharedTensor<ferry::BFloat16> smaller({4});
  ferry::parallel_for(s, 4, divide, x, total, shares);
  ferry::parallel_for(s, 4, divide, shares, total, smaller);
  expect(static_cast<float>(values<ferry::Half>(shares)[0]) == 0.375F);
  expect(static_cast<float>(values<ferry::BFloat16>(smaller)[2]) == 0.0625F);

  const ferry::SharedTensor<int> none({3});
  ferry::parallel_reduce(s, 0, summary, tensor<int>({1}, {7}), none.slice(0, 1), none.slice(1, 2),
                         none.slice(2, 3));
  using Limits = std::numeric_limits<int>;
  expect(values<int>(none) == Ints{0, Limits::max(), Limits::lowest()});
}

FERRY_STRUCT(Point, { float x, y; });
FERRY_CONSTANT(int, kBins, 3);
FERRY_GENERIC_FUNCTION(T, square, (T), (T x), { return x * x; });
FERRY_FUNCTION(float, distance, (Point a, Point b),
               { return sqrt(square(a.x - b.x) + square(a.y - b.y)); });

FERRY_KERNEL(count_by_distance,
             (In(Point, 1, points), Value(Point, centre), InOut(int, 1, bins),
              InOut(float, 1, least), InOut(float, 1, most)),
             (i), {
               const Point point = points(i);
               atomic_add(bins(clamp(int(distance(point, centre)), 0, kBins - 1)), 1);
               atomic_min(least(0), point.x);
               atomic_max(most(0), point.y);
             });

void use_definitions(const ferry::Stream& s) {
  const auto points = tensor<Point>({4}, {{1, 1}, {2.5, 1}, {-3, 5}, {1, 9}});
  const auto bins = tensor<int>({kBins}, {0, 0, 10});
  const Tensor least = tensor({1}, {0}), most = tensor({1}, {0});
  ferry::parallel_for(s, points.size(), count_by_distance, points, Point{1, 1}, bins, least, most);
  expect(values<int>(bins) == Ints{1, 1, 12});
  expect(values(least) == Floats{-3} && values(most) == Floats{9});
  expect(distance({0, 0}, {3, 4}) == 5 && square(3) == 9);
}

FERRY_GENERIC_FUNCTION(float, sum_of_row, (Matrix), (Matrix x, std::int64_t i), {
  float sum = 0;
  for (std::int64_t j = 0; j < x.extent(1); ++j) sum += x(i, j);
  return sum;
});

FERRY_FUNCTION(void, halve, (int& n, int* steps), {
  n /= 2;
  ++*steps;
});

void use_the_language(const ferry::Stream& s) {
  FERRY_KERNEL(compute, (In(float, 2, x), InOut(float, 2, out)), (i), {
    if (i == 1) return;
    const auto two = sum_of_row(x, i);
    int n = 8, steps = 0;
    while (n > 1) halve(n, &steps);
    float pair[2] = {1, 2};
    std::swap(pair[0], pair[1]);
    constexpr float kPi = std::numbers::pi_v<float>;
    out(i, 0) = static_cast<float>(steps) + pair[0];
    out(i, 1) = std::pow(two, 3.0F) + rsqrt(two * two) + hypot(two + 1, two + 2);
    out(i, 2) = exp(log(two)) + std::sin(kPi / two) + cos(kPi) + tanh(two - 2) + erf(two - 2);
    out(i, 3) =
        floor(two / 3) + ceil(two / 3) + abs(-two) + fmod(two + 3, two) + fma(two, two, two);
    out(i, 4) = isinf(two * INFINITY) && std::bit_cast<std::uint32_t>(two) == 0x40000000U ? 1 : 0;
  });
  const Tensor out = tensor({2, 5}, Floats(10, -1));
  ferry::parallel_for(s, 2, compute, tensor({2, 2}, {0.5, 1.5, 0, 0}), out);
  expect(std::ranges::equal(values(out), Floats{5, 13.5, 2, 10, 1, -1, -1, -1, -1, -1},
                            [](float a, float b) { return std::abs(a - b) < 1e-4; }));
}

void check_indices_on_sim() {
  const ferry::Stream s = ferry::sim::new_device().new_stream();
  const Tensor u = tensor({1, 1}, {1}), v = tensor({1, 1}, {1});
  expect_error(ErrorCode::kInvalidArgument, [&] {
    ferry::parallel_for(s, v.shape(), blur, u, v);
    s.synchronize();
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  check_indices_on_sim();
  for (int i = 1; i < argc; ++i) {
    const ferry::Stream s = ferry::open(argv[i]).new_stream();
    use_ranges(s);
    use_reductions(s);
    use_definitions(s);
    use_the_language(s);
  }
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
