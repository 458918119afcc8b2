// What the tests of portable kernels share.
#pragma once

#include "ferry/kernels/kernels.h"
#include "tests/conformance/fixture.h"

namespace ferry::conformance {

/// A backend that runs no code passes these too, since the host then does the work.
class Portable : public OnDevice {
 protected:
  /// Enough points that a GPU gives each thread several, which is another way of compiling a
  /// kernel.
  std::int64_t many() const {
    const Hardware& hardware = device.hardware();
    const bool is_big = hardware.type == HardwareType::kGpu || hardware.backend == "opencl";
    return is_big ? 4096 * std::int64_t{hardware.compute_units} + 5000 : 20'000;
  }
};

/// Element `i`, in row-major order, is `value(i)`.
template <class T>
SharedTensor<T> made_of(const Shape& shape, auto value) {
  SharedTensor<T> tensor(shape);
  const auto out = tensor.write_only(host());
  T* const data = out.data();
  for (std::size_t i = 0, size = out.size(); i < size; ++i)
    data[i] = static_cast<T>(value(static_cast<std::int64_t>(i)));
  return tensor;
}

/// Whether element `i` is `value(i)`, for each `i`.
template <class T>
::testing::AssertionResult holds(const SharedTensor<T>& tensor, auto value) {
  const auto in = tensor.read(host());
  const T* const data = in.data();
  for (std::size_t i = 0, size = in.size(); i < size; ++i) {
    const auto expected = static_cast<T>(value(static_cast<std::int64_t>(i)));
    if (data[i] != expected) {
      return ::testing::AssertionFailure() << "element " << i << " of " << tensor.shape() << " is "
                                           << +data[i] << ", not " << +expected;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace ferry::conformance
