#include "tools/cli/flags.h"

#include <gtest/gtest.h>

namespace cli {
namespace {

struct Outcome {
  int status;
  std::string output;
  std::string prompt;  // Empty if the program did not run.
};

Outcome run_with(std::vector<std::string> words) {
  words.insert(words.begin(), "program");
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());
  Outcome outcome{};
  testing::internal::CaptureStdout();
  outcome.status = run(static_cast<int>(argv.size()), argv.data(),
                       {"usage\n", {"prompt", "hidden"}}, [&](const Flags& flags) {
                         outcome.prompt = flags.text("prompt", "none");
                         return 0;
                       });
  outcome.output = testing::internal::GetCapturedStdout();
  return outcome;
}

TEST(Flags, HelpPrintsTheUsageAndRunsNothing) {
  for (const Outcome& outcome :
       {run_with({"-h"}), run_with({"--help"}), run_with({"--hidden", "3", "-h", "--prompt=a"})}) {
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.output, "usage\n");
    EXPECT_EQ(outcome.prompt, "");
  }
}

TEST(Flags, AValueMayLookLikeHelp) { EXPECT_EQ(run_with({"--prompt", "-h"}).prompt, "-h"); }

TEST(Flags, OtherShortOptionsAreUnknown) {
  EXPECT_EQ(run_with({"-x"}).status, 2);
  EXPECT_EQ(run_with({"-hidden", "3"}).status, 2);
}

}  // namespace
}  // namespace cli
