#include "ferry/backends/opencl/detail/found.h"

#include <gtest/gtest.h>

#include <cstring>

namespace ferry::opencl::detail {
namespace {

struct Answers {
  std::string name;
  unsigned vendor;
  std::string extensions;
};

/// A `clGetDeviceInfo` whose device is an `Answers`. Every other number is zero.
int answer(_cl_device_id* device, unsigned what, std::size_t room, void* out, std::size_t* size) {
  const auto& answers = *reinterpret_cast<const Answers*>(device);
  const std::string& text = what == kDeviceName ? answers.name : answers.extensions;
  if (size) *size = text.size() + 1;
  if (!out) return 0;
  std::memset(out, 0, room);
  if (what == kVendor) std::memcpy(out, &answers.vendor, room);
  if (what == kDeviceName || what == kExtensions) std::memcpy(out, text.c_str(), room);
  return 0;
}

Found found_with(Answers answers) {
  return describe(answer, nullptr, reinterpret_cast<_cl_device_id*>(&answers), 0);
}

TEST(OpenClFound, KnowsNvidiaByItsIdAndNotByName) {
  EXPECT_TRUE(found_with({"Tesla T4", 0x10DE, ""}).is_nvidia);
  EXPECT_FALSE(found_with({"NVIDIA Grace", 0x13B5, ""}).is_nvidia);
}

TEST(OpenClFound, HasDoublesOnlyWithTheExtension) {
  EXPECT_TRUE(found_with({"", 0, "cl_khr_icd cl_khr_fp64"}).has_doubles);
  EXPECT_FALSE(found_with({"", 0, "cl_khr_icd cl_khr_fp16"}).has_doubles);
}

}  // namespace
}  // namespace ferry::opencl::detail
