#include <iostream>

#include "ferry/tests/conformance/conformance.h"
#include "tests/conformance/fixture.h"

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

void choose_devices(const std::vector<std::string>& names) {
  std::vector<std::string>& chosen = chosen_devices();
  for (const std::string& name : names) {
    const std::string full = open(name).name();
    if (std::ranges::find(chosen, full) == chosen.end()) chosen.push_back(full);
  }
  if (!names.empty()) return;
  for (const BackendInfo& backend : backends()) {
    if (backend.hardware.empty())
      std::cout << "Not testing " << backend.name << ": " << backend.reason << '\n';
    for (const Hardware& hardware : backend.hardware) chosen.push_back(hardware.device_name());
  }
}

}  // namespace

int run(int argc, char** argv) {
  std::vector<char*> arguments(argv, argv + argc);
  try {
    choose_devices(take_flag(arguments, "--device"));
  } catch (const Error& error) {
    std::cerr << "FAILED: " << error.what() << '\n';
    return 1;
  }
  argc = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  ::testing::InitGoogleTest(&argc, arguments.data());
  if (argc > 1) {
    const bool help = std::string_view(arguments[1]) == "--help";
    if (!help) std::cerr << "unknown argument " << arguments[1] << '\n';
    std::cerr << "usage: " << arguments[0] << " [--device=NAME]... [GoogleTest's flags]\n";
    return help ? 0 : 2;
  }
  return RUN_ALL_TESTS();
}

}  // namespace ferry::conformance
