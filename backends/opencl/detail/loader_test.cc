// Checks Ferry's own declarations of OpenCL against its headers.
#include "ferry/backends/opencl/detail/loader.h"

#include <gtest/gtest.h>

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#endif

namespace ferry::opencl::detail {
namespace {

TEST(OpenClAbi, MatchesTheHeaders) {
#ifdef CL_VERSION_1_2
#define FERRY_CHECK(name, opencl_name, value) EXPECT_EQ(name, opencl_name) << #name;
  FERRY_CL_CONSTANTS(FERRY_CHECK)
#undef FERRY_CHECK
#define FERRY_CHECK(name, ...) \
  EXPECT_TRUE((std::is_same_v<decltype(&::name), decltype(Loader::name)>)) << #name;
  FERRY_CL_FUNCTIONS(FERRY_CHECK)
#undef FERRY_CHECK
#else
  GTEST_SKIP() << "needs OpenCL's headers";
#endif
}

}  // namespace
}  // namespace ferry::opencl::detail
