// What the operations' tests share: every device and type, and values in double precision.
#pragma once

#include <cmath>
#include <random>

#include "ferry/ops/ops.h"
#include "tests/support/helpers.h"

namespace ferry::testing {

using Values = std::vector<double>;

inline std::vector<std::string> devices_for_ops() {
  std::vector<std::string> names;
  for (const BackendInfo& backend : backends()) {
    if (!backend.hardware.empty())
      names.push_back(std::ranges::max(backend.hardware, {}, &Hardware::type).device_name());
  }
  return names;
}

template <class Action>
void with_type(DType dtype, Action action) {
  dtype == DType::kFloat32   ? action(0.0F)
  : dtype == DType::kFloat64 ? action(0.0)
  : dtype == DType::kFloat16 ? action(Half())
                             : action(BFloat16());
}

inline Values values_of(const AnyTensor& tensor) {
  Values values;
  with_type(tensor.dtype(), [&]<class T>(T) {
    for (const T value : contents(tensor.as<T>())) values.push_back(value);
  });
  return values;
}

class OnEveryDevice : public ::testing::TestWithParam<std::tuple<std::string, DType>> {
 protected:
  /// Every other tensor starts at an odd address.
  AnyTensor make(const Shape& shape, const Values& values) {
    const std::int64_t skip = ++made_ % 2;
    AnyTensor tensor = AnyTensor(dtype, {shape.size() + skip}).slice(skip, shape.size() + skip);
    tensor.reshape(shape);
    with_type(dtype, [&]<class T>(T) {
      const auto out = tensor.as<T>().write_only(host());
      for (std::size_t i = 0; i < out.size(); ++i) out.data()[i] = static_cast<T>(values.at(i));
    });
    return tensor;
  }

  AnyTensor random(const Shape& shape) {
    Values values(shape.size());
    for (double& value : values) value = std::uniform_real_distribution(-2.0, 2.0)(random_);
    return make(shape, values);
  }

  /// NaN and infinity must match exactly. `scale` is the size of what was summed.
  ::testing::AssertionResult near(const AnyTensor& tensor, const Values& expected,
                                  double scale = 1) const {
    const double tolerance = dtype == DType::kFloat64   ? 1e-12
                             : dtype == DType::kFloat32 ? 5e-6
                                                        : 1e-2;
    const Values actual = values_of(tensor);
    if (actual.size() != expected.size())
      return ::testing::AssertionFailure() << "the sizes differ";
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const bool close =
          std::isfinite(expected[i]) &&
          std::abs(actual[i] - expected[i]) <= tolerance * (scale + std::abs(expected[i]));
      if (close || actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])))
        continue;
      return ::testing::AssertionFailure() << "element " << i << " of " << tensor.shape() << " is "
                                           << actual[i] << ", not " << expected[i];
    }
    return ::testing::AssertionSuccess();
  }

  const Stream s = open(std::get<0>(GetParam())).new_stream();
  DType dtype = std::get<1>(GetParam());

 private:
  std::mt19937 random_;
  int made_ = 0;
};

#define FERRY_ON_EVERY_DEVICE(Suite)                                           \
  INSTANTIATE_TEST_SUITE_P(                                                    \
      , Suite,                                                                 \
      ::testing::Combine(::testing::ValuesIn(devices_for_ops()),               \
                         ::testing::Values(DType::kFloat32, DType::kFloat64)), \
      [](const auto& test) {                                                   \
        return DeviceLabel::of(std::get<0>(test.param)) + "_" +                \
               to_string(std::get<1>(test.param));                             \
      })

template <class Function, class... More>
Values each(Function function, const Values& first, const More&... more) {
  Values result(first.size());
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = function(first[i], more[i]...);
  return result;
}

}  // namespace ferry::testing
