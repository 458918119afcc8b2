// For tests against a reference in double precision: arrays with seeded shapes, types and strides.
#pragma once

#include <cstdlib>
#include <numeric>

#include "ferry/ops/detail/types.h"
#include "ops/test_support.h"

namespace ferry::testing {

using Extents = std::vector<std::int64_t>;

/// A view, and what it holds in row-major order.
struct Array {
  /// The value at an index of a shape that this broadcasts to.
  double at(const Extents& index) const {
    const auto own = view.shape().extents();
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < own.size(); ++axis)
      place = place * own[axis] + (own[axis] == 1 ? 0 : index[index.size() - own.size() + axis]);
    return values[place];
  }

  AnyView view;
  Values values;
};

/// In row-major order.
template <class Action>
void for_each_index(const Extents& extents, Action action) {
  Extents index(extents.size());
  for (std::size_t left = Shape(extents).size(); left > 0; --left) {
    action(index);
    for (std::size_t axis = index.size(); axis-- > 0 && ++index[axis] == extents[axis];)
      index[axis] = 0;
  }
}

template <class Function>
Values tabulate(const Extents& extents, Function function) {
  Values values;
  for_each_index(extents, [&](const Extents& index) { values.push_back(function(index)); });
  return values;
}

inline Values contents_of(const AnyView& view) {
  const AnyTensor dense(view.dtype(), view.shape());
  dense.copy_from(host(), view);
  Values values;
  ops::detail::Numbers::dispatch(view.dtype(), [&]<class T>(T) {
    const auto access = dense.as<T>().read(host());
    for (const T value : access.span()) values.push_back(static_cast<double>(value));
  });
  return values;
}

inline AnyTensor dense_of(DType dtype, const Shape& shape, const Values& values) {
  AnyTensor dense(dtype, shape);
  ops::detail::Numbers::dispatch(dtype, [&]<class T>(T) {
    const auto access = dense.as<T>().write_only(host());
    for (std::size_t i = 0; i < access.size(); ++i) access.data()[i] = static_cast<T>(values.at(i));
  });
  return dense;
}

/// NaN and infinity must match exactly. `scale` is the size of what was summed, and `computed` the
/// type that was computed in, if that is narrower than the view's.
inline ::testing::AssertionResult matches(const AnyView& view, const Values& expected,
                                          double scale = 1, DType computed = DType::kFloat64) {
  const DType dtype = view.dtype();
  const double rounding = dtype == DType::kBFloat16  ? 0x1p-8
                          : dtype == DType::kFloat16 ? 0x1p-11
                                                     : 0;
  const double error = !ops::detail::Floats::has(dtype)                ? 0
                       : dtype == DType::kFloat64 && computed == dtype ? 1e-13
                                                                       : 2e-6;
  const Values actual = contents_of(view);
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "the sizes differ";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double size = std::abs(expected[i]);
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])) ||
        (std::isfinite(size) &&
         std::abs(actual[i] - expected[i]) <= rounding * size + error * (scale + size)))
      continue;
    return ::testing::AssertionFailure()
           << "element " << i << " of " << dtype << ' ' << view.shape() << " is " << actual[i]
           << ", not " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

class Drawn : public ::testing::TestWithParam<std::string> {
 protected:
  /// Runs `test` with one seed after another. An OpenCL driver on a CPU takes half a second for
  /// each kernel, and so gets few. FERRY_TEST_DRAWS multiplies the count.
  template <class Test>
  void draw(Test test) {
    const char* const factor = std::getenv("FERRY_TEST_DRAWS");
    const int usual = is_gpu() ? 16 : device.hardware().backend == "opencl" ? 3 : 24;
    const std::int64_t count = usual * (factor ? std::strtol(factor, nullptr, 10) : 1);
    for (std::int64_t seed = 0; seed < count && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      random_.seed(seed * 1000 +
                   std::hash<std::string>()(
                       ::testing::UnitTest::GetInstance()->current_test_info()->name()) %
                       1000);
      is_plain_ = between(0, 1) == 0;
      test();
    }
  }

  bool is_gpu() const { return device.hardware().type == HardwareType::kGpu; }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  double real(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  template <class T>
  T one_of(std::initializer_list<T> all) {
    return all.begin()[between(0, std::ssize(all) - 1)];
  }
  DType any_float() {
    return one_of(
        {DType::kFloat32, DType::kFloat32, DType::kBFloat16, DType::kFloat16, DType::kFloat64});
  }
  DType any_narrow() { return one_of({DType::kFloat32, DType::kFloat16, DType::kBFloat16}); }

  /// Each is as likely to be short as long, and some are multiples of what vectors hold.
  Extents extents(std::int64_t rank, double most = 0) {
    if (most == 0) most = is_gpu() ? 1e6 : 6e4;
    double left = std::exp(real(std::log(most) / 2, std::log(most)));
    Extents all;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      auto extent =
          static_cast<std::int64_t>(axis + 1 == rank ? left : std::exp(real(0, std::log(left))));
      if (extent > 8 && between(0, 1) == 0) extent = extent / 8 * 8;
      all.push_back(std::max<std::int64_t>(extent, 1));
      left = std::max(1.0, left / static_cast<double>(all.back()));
    }
    std::ranges::shuffle(all, random_);
    return all;
  }

  /// In half of the draws, some arrays have their axes in another order, or are inside a larger
  /// one.
  Array array(DType dtype, const Extents& shape, const Values& values) {
    Extents order(shape.size()), outer(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (!is_plain_ && between(0, 2) == 0) std::ranges::shuffle(order, random_);
    const bool has_margins = !is_plain_ && between(0, 1) == 0;
    std::vector<Interval> box;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t before = has_margins ? between(0, 1) : 0;
      outer[order[axis]] = before + shape[axis] + (has_margins ? between(0, 1) : 0);
      box.emplace_back(before, before + shape[axis]);
    }
    const AnyView view = AnyView(AnyTensor(dtype, Shape(outer))).permute(order).block(box);
    const AnyTensor dense = dense_of(dtype, Shape(shape), values);
    view.copy_from(host(), dense);
    return {view, contents_of(dense)};
  }
  Array array(DType dtype, const Extents& shape, double low = -2, double high = 2) {
    Values values(Shape(shape).size());
    for (double& value : values)
      value = ops::detail::Floats::has(dtype) ? real(low, high) : std::floor(real(low, high + 1));
    return array(dtype, shape, values);
  }
  /// It starts with a value that shows if an element is not written.
  AnyView output(DType dtype, const Extents& shape) { return array(dtype, shape, 99, 99).view; }

  const Device device = open(GetParam());
  const Stream s = device.new_stream();

 private:
  std::mt19937_64 random_;
  bool is_plain_ = true;
};

#define FERRY_DRAWN_ON_EVERY_DEVICE(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(devices_for_ops()), DeviceLabel())

}  // namespace ferry::testing
