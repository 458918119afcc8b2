#include <regex>

#include "ops/test_support.h"
#include "tests/support/files.h"

namespace ferry::testing {
namespace {

constexpr int kFirstLine = __LINE__ + 6;

void operate_and_exit() {
  const Device device = open("sim:0");
  const auto fresh = [] { return tensor_of<float>({1, 2, 3, 4}).reshaped({2, 2}); };
  const SharedTensor<float> y({2, 2});
  ops::assign(device, y, fresh() + fresh());
  ops::gemm(device.new_stream(), fresh(), fresh(), y);
  ops::softmax_gradient(device, fresh(), fresh(), y);
  device.synchronize();
  std::exit(0);
}

TEST(Operations, AreTracedToTheirCallersLines) {
  const std::string path = ::testing::TempDir() + "/ferry-operations.json";
  const ScopedVariable trace("FERRY_TRACE", path);
  EXPECT_EXIT(operate_and_exit(), ::testing::ExitedWithCode(0), "^$");
  const std::string text = read_file(path);
  for (int line = kFirstLine; line < kFirstLine + 3; ++line)
    EXPECT_NE(text.find("ops/call_site_test.cc:" + std::to_string(line)), text.npos) << line;
  EXPECT_FALSE(std::regex_search(text, std::regex(R"(ops/(?!call_site_test)[\w/]+\.(cc|h))")));
}

}  // namespace
}  // namespace ferry::testing
