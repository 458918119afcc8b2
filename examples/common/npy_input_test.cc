#include "examples/common/npy_input.h"

#include <complex>
#include <limits>

#include "ferry/interop/files.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace input {
namespace {

using namespace ferry::testing;

template <class T>
ferry::SharedTensor<float> through_a_file(const std::vector<T>& values, const ferry::Shape& shape) {
  const TemporaryFolder folder;
  auto tensor = tensor_of(values);
  tensor.reshape(shape);
  ferry::save_npy(folder / "points.npy", tensor);
  return load_floats(folder / "points.npy");
}

TEST(NpyInput, LoadsAMatrixOfAnyRealType) {
  const std::vector<float> expected{1, 2, 3, 4};
  EXPECT_EQ(through_a_file(expected, {2, 2}).shape(), ferry::Shape({2, 2}));
  EXPECT_EQ(contents(through_a_file<double>({1, 2, 3, 4}, {2, 2})), expected);
  EXPECT_EQ(contents(through_a_file<std::uint8_t>({1, 2, 3, 4}, {2, 2})), expected);
}

TEST(NpyInput, NamesWhatIsWrong) {
  EXPECT_FERRY_ERROR(load_floats("/no/such.npy"), kIo, "/no/such.npy");
  EXPECT_FERRY_ERROR(through_a_file<float>({1}, {1}), kIo, "2-D");
  EXPECT_FERRY_ERROR(through_a_file<std::complex<float>>({1}, {1, 1}), kIo, "complex64");
  EXPECT_FERRY_ERROR(through_a_file<float>({0, std::numeric_limits<float>::quiet_NaN()}, {2, 1}),
                     kIo, "row 1");
}

}  // namespace
}  // namespace input
