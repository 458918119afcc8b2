// Command lines for Ferry's own programs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ferry/framework/device.h"

namespace cli {

struct Syntax {
  const char* usage;
  std::vector<std::string> valued = {};    // --name VALUE, or --name=VALUE
  std::vector<std::string> switches = {};  // --name
};

/// Every function throws `std::invalid_argument` for a bad command line.
class Flags {
 public:
  Flags(int argc, char** argv, const Syntax& syntax);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& fallback = {}) const;
  std::int64_t positive(const std::string& name, std::int64_t fallback) const;
  double real(const std::string& name, double fallback) const;
  /// What --device names, by default "auto", with --budget set on it unless it is the host.
  ferry::Device device() const;
  std::filesystem::path path(const std::string& name) const;
  /// Throws `std::runtime_error` if the flag names a file in a folder that does not exist. Call it
  /// early for an output, so that a mistake in its path does not cost a long run.
  void check_folder(const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
};

/// Relative to where the user was, which under `bazel run` is not the working directory.
std::filesystem::path user_path(const std::string& path);

/// Runs `program`, and turns -h, --help and exceptions into a message and an exit status.
int run(int argc, char** argv, Syntax syntax, const std::function<int(const Flags&)>& program);

}  // namespace cli
