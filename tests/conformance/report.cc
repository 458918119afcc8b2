#include "tests/conformance/report.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <iomanip>
#include <iostream>

#include "tests/conformance/fixture.h"

namespace ferry::conformance {
namespace {

constexpr unsigned kSecondsForATest = 120;
char hang_message[512];

void on_hang(int /*signal*/) {
  _exit(write(STDERR_FILENO, hang_message, std::strlen(hang_message)) < 0 ? 2 : 1);
}

}  // namespace

void Report::OnTestStart(const ::testing::TestInfo& test) {
  std::snprintf(hang_message, sizeof hang_message, "FAILED: %s.%s did not end\n",
                test.test_suite_name(), test.name());
  std::signal(SIGALRM, on_hang);
  alarm(kSecondsForATest);
}

void Report::OnTestEnd(const ::testing::TestInfo& test) {
  alarm(0);
  const std::string parameter = test.value_param();
  for (const std::string& device : chosen_devices()) {
    if (parameter.find('"' + device + '"') == std::string::npos) continue;
    Counts& counts = counts_[test.test_suite_name()][device];
    counts.passed += test.result()->Passed();
    counts.failed += test.result()->Failed();
  }
}

void Report::print() const {
  if (counts_.empty()) return;
  constexpr int kWidth = 17;
  std::cout << '\n' << std::left << std::setw(kWidth) << "capability";
  for (const std::string& device : chosen_devices()) std::cout << std::setw(kWidth) << device + ' ';
  for (const auto& [capability, by_device] : counts_) {
    std::cout << '\n' << std::setw(kWidth) << capability;
    for (const std::string& device : chosen_devices()) {
      const auto [passed, failed] = by_device.contains(device) ? by_device.at(device) : Counts{};
      std::cout << std::setw(kWidth)
                << (failed != 0 ? "failed " + std::to_string(failed) + " of " +
                                      std::to_string(passed + failed)
                    : passed != 0 ? "passed " + std::to_string(passed)
                                  : "not offered");
    }
  }
  std::cout << '\n';
}

}  // namespace ferry::conformance
