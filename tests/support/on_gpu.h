// The fixture for tests that need a card.
#pragma once

#include "tests/support/helpers.h"

namespace ferry::testing {

inline constexpr char kKernels[] = R"(
extern "C" __global__ void add(int* values, int amount) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}
extern "C" __global__ void copy(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x]; }
extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}
namespace ns { __global__ void mangled(int* value) { *value = 42; } }
)";

/// Skips, with the reason, where there is no card.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      gpu = open("cuda:0");
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    stream = gpu.new_stream();
  }

  Kernel kernel(const std::string& name) const { return gpu.compile(kKernels).kernel(name); }
  /// Keeps the stream busy on the card itself for about 10 ms.
  void spin(const Stream& on) const { launch(on, kernel("spin"), {1, 1}, 20'000'000LL); }

  Device gpu = host();
  Stream stream = host();
};

}  // namespace ferry::testing
