#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "ferry/tests/conformance/conformance.h"
#include "tests/conformance/fixture.h"
#include "tests/conformance/report.h"

namespace ferry::conformance {
namespace {

/// Removes each `--name=VALUE` or `--name VALUE` from the arguments, and returns the values.
std::vector<std::string> take_flag(std::vector<char*>& arguments, const std::string& name) {
  std::vector<std::string> values;
  for (auto it = arguments.begin() + 1; it != arguments.end();) {
    const std::string text = *it;
    if (text.starts_with(name + "=")) {
      values.push_back(text.substr(name.size() + 1));
      it = arguments.erase(it);
    } else if (text == name && it + 1 != arguments.end()) {
      values.emplace_back(*(it + 1));
      it = arguments.erase(it, it + 2);
    } else {
      ++it;
    }
  }
  return values;
}

/// Returns the backends' names.
std::vector<std::string> load_plugins(std::vector<std::string> paths) {
  const char* user_folder = std::getenv("BUILD_WORKING_DIRECTORY");  // Under `bazel run`.
  for (std::string& path : paths)
    path = load_plugin(std::filesystem::path(user_folder ? user_folder : ".") / path);
  return paths;
}

void choose_devices(const std::vector<std::string>& names,
                    const std::vector<std::string>& plugins) {
  std::vector<std::string>& chosen = chosen_devices();
  for (const std::string& name : names) {
    const std::string full = open(name).name();
    if (std::ranges::find(chosen, full) == chosen.end()) chosen.push_back(full);
  }
  if (!names.empty()) return;
  for (const BackendInfo& backend : backends()) {
    if (!plugins.empty() && std::ranges::find(plugins, backend.name) == plugins.end()) continue;
    if (backend.hardware.empty()) {
      if (!plugins.empty()) throw Error(ErrorCode::kNoDevice, backend.name + ": " + backend.reason);
      std::cout << "Not testing " << backend.name << ": " << backend.reason << '\n';
    }
    for (const Hardware& hardware : backend.hardware) chosen.push_back(hardware.device_name());
  }
}

}  // namespace

int run(int argc, char** argv) {
  std::vector<char*> arguments(argv, argv + argc);
  std::string help_flag = "--help";  // Not every release of GoogleTest knows -h.
  std::ranges::replace_if(
      arguments, [](std::string_view text) { return text == "-h"; }, help_flag.data());
  try {
    const std::vector<std::string> plugins = load_plugins(take_flag(arguments, "--plugin"));
    choose_devices(take_flag(arguments, "--device"), plugins);
  } catch (const Error& error) {
    std::cerr << "FAILED: " << error.what() << '\n';
    return 1;
  }
  argc = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  ::testing::InitGoogleTest(&argc, arguments.data());
  if (argc > 1) {
    const bool help = std::string_view(arguments[1]) == help_flag;
    if (!help) std::cerr << "unknown argument " << arguments[1] << '\n';
    std::cerr << "usage: " << arguments[0]
              << " [--plugin=LIB]... [--device=NAME]... [GoogleTest's flags]\n";
    return help ? 0 : 2;
  }
  auto* const report = new Report;  // GoogleTest owns it.
  ::testing::UnitTest::GetInstance()->listeners().Append(report);
  const int status = RUN_ALL_TESTS();
  report->print();
  return status;
}

}  // namespace ferry::conformance
