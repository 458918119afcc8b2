// The fixture of the OpenCL backend's tests.
#pragma once

#include "ferry/framework/extensions.h"
#include "tests/support/helpers.h"

namespace ferry::testing {

/// On the best OpenCL device present.
class OnOpenCl : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      device = open("opencl:0");
      for (const BackendInfo& backend : backends()) {
        if (backend.name != "opencl") continue;
        device = open(std::ranges::max(backend.hardware, {}, &Hardware::type).device_name());
      }
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    stream = device.new_stream();
  }

  Device device = host();
  Stream stream = host();
};

}  // namespace ferry::testing
