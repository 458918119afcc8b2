#include <cstdlib>

#include "tests/support/fake_backend.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

// Opened before main, as a user's static may be.
const Device early = open("sim:5");

TEST(Registry, OneNameGivesEqualDevices) {
  EXPECT_EQ(open("sim:5"), early);
  EXPECT_EQ(open("sim"), open("sim:0"));
  EXPECT_EQ(open("native"), host());
  EXPECT_NE(open("sim:0"), open("sim:1"));
  EXPECT_EQ(early.default_stream(), early.default_stream());
  EXPECT_EQ(early.new_stream().device(), early);
}

TEST(Registry, NamesWhatIsWrongWithAName) {
  EXPECT_FERRY_ERROR(open("tpu:0"), kNoDevice, "native");
  EXPECT_FERRY_ERROR(open("native:1"), kNoDevice, "native:0");
  EXPECT_FERRY_ERROR(open("sim:64"), kNoDevice, "sim:63");
  for (const char* name : {"sim:", "sim:-1", "sim:1x", "sim:99999999999"}) {
    EXPECT_FERRY_ERROR(open(name), kInvalidArgument, name);
  }
}

TEST(Registry, AutoFollowsTheEnvironmentAndOtherwiseAvoidsSim) {
  setenv("FERRY_DEVICE", "sim:2", 1);
  EXPECT_EQ(open("auto"), open("sim:2"));
  setenv("FERRY_DEVICE", "tpu", 1);
  EXPECT_FERRY_ERROR(open("auto"), kNoDevice, "FERRY_DEVICE");
  unsetenv("FERRY_DEVICE");
  EXPECT_NE(open("auto").hardware().type, HardwareType::kSimulated);
}

TEST(Registry, EveryBackendHasHardwareOrAReason) {
  ASSERT_GE(backends().size(), 3);
  for (const BackendInfo& backend : backends())
    EXPECT_NE(backend.hardware.empty(), backend.reason.empty());
}

TEST(Registry, TakesEachNameOnce) {
  static const bool registered = (register_fake({.name = "mine"}), true);
  ASSERT_TRUE(registered);
  EXPECT_EQ(open("mine:1").name(), "mine:1");
  EXPECT_FERRY_ERROR(register_fake({.name = "mine"}), kInvalidArgument, "taken");
  EXPECT_FERRY_ERROR(register_fake({.name = "a:b"}), kInvalidArgument, "a:b");
}

TEST(ParseBytes, TakesSuffixesAndNothingElse) {
  EXPECT_EQ(parse_bytes("150000"), 150000);
  EXPECT_EQ(parse_bytes("3k"), 3072);
  EXPECT_EQ(parse_bytes("5G"), std::uint64_t{5} << 30);
  for (const char* text : {"", "M", "-1", "1.5G", "1T", "1MB", "99999999999G"}) {
    EXPECT_FERRY_ERROR(parse_bytes(text), kInvalidArgument, "not a number of bytes");
  }
}

}  // namespace
}  // namespace ferry::testing
