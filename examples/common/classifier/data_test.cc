#include "examples/common/classifier/data.h"

#include <gmock/gmock.h>

#include <cmath>

#include "ferry/interop/files.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace classifier {
namespace {

using namespace ferry::testing;

constexpr int kRows = 10;

/// Each row's label is its number, which tells where the shuffle put it.
ferry::AnyTensor row_numbers() { return tensor_of<int>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}); }

template <class T>
Data load(const std::vector<T>& values, bool has_pixels = false,
          const ferry::AnyTensor& labels = row_numbers()) {
  const TemporaryFolder folder;
  ferry::save_npy(folder / "x.npy", tensor_of(values).reshaped({kRows, 3}));
  ferry::save_npy(folder / "y.npy", labels);
  return load_data(folder / "x.npy", folder / "y.npy", has_pixels);
}

/// In the training rows the columns are 1 ± 1, 7 ± 7 and constant. In those held out they are 3, 0
/// and 5.
template <class T>
std::vector<T> examples(std::array<T, 3> offset = {}, T scale = 1) {
  const std::vector<int> order = contents(load(std::vector<float>(3 * kRows)).labels);
  std::vector<T> values(3 * kRows);
  for (int i = 0; i < kRows; ++i) {
    const std::array row = i < 8 ? std::array{i % 2 * 2, i % 2 * 14, 0} : std::array{3, 0, 5};
    for (int j = 0; j < 3; ++j) values[order[i] * 3 + j] = offset[j] + scale * row[j];
  }
  return values;
}

template <class T>
void expect_standard(const std::vector<T>& values) {
  const std::vector<float> features = contents(load(values).rows);
  const std::vector<float> pixels = contents(load(values, true).rows);
  const float spread = std::sqrt(50.0F / 3);
  for (int i = 0; i < kRows; ++i) {
    const float sign = i % 2 * 2 - 1;
    const std::array feature = i < 8 ? std::array{sign, sign, 0.0F} : std::array{2.0F, -1.0F, 0.0F};
    const std::array pixel =
        i < 8 ? std::array{sign, 7 * sign, 0.0F} : std::array{2.0F, -7.0F, 5.0F};
    for (int j = 0; j < 3; ++j) {
      EXPECT_FLOAT_EQ(features[i * 3 + j], feature[j]) << i << ", " << j;
      EXPECT_FLOAT_EQ(pixels[i * 3 + j], pixel[j] / spread) << i << ", " << j;
    }
  }
}

TEST(TrainingData, AnOffsetInEachColumnChangesNothing) {
  expect_standard(examples<float>());
  expect_standard(examples<double>({1.7e9, -3e15, 0.1}));
  expect_standard(examples<std::int64_t>({1'700'000'000'000'000'001, INT64_MIN, INT64_MAX - 5}));
}

TEST(TrainingData, AScaleChangesNothing) {
  for (const double scale : {1e-300, 1e-7, 1e30, 1e300})
    expect_standard(examples<double>({}, scale));
}

TEST(TrainingData, TakesLabelsAsAColumn) {
  const Data column = load(examples<float>(), false, row_numbers().reshaped({kRows, 1}));
  EXPECT_EQ(contents(column.labels), contents(load(examples<float>()).labels));
  EXPECT_EQ(column.classes, kRows);
}

TEST(TrainingData, NamesWhatIsWrong) {
  using ::testing::HasSubstr;
  const auto message = [](const std::vector<double>& values, const ferry::AnyTensor& labels) {
    try {
      load(values, false, labels);
    } catch (const std::exception& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  std::vector<double> values = examples<double>();
  EXPECT_THAT(message(values, row_numbers().reshaped({5, 2})), HasSubstr("(N) or (N, 1)"));
  EXPECT_THAT(message(values, tensor_of<int>({0, 1})), HasSubstr("10 rows and 2 labels"));
  EXPECT_THAT(message(values, tensor_of<double>({0, 1 + 1e-9})), HasSubstr("label in row 1"));
  *std::ranges::find(values, 3) = 1e100;
  EXPECT_THAT(message(values, row_numbers()), HasSubstr("column 0 is too far"));
  values[7] = NAN;
  EXPECT_THAT(message(values, row_numbers()), HasSubstr("row 2 is not finite"));
}

}  // namespace
}  // namespace classifier
