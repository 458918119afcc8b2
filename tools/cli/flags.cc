#include "tools/cli/flags.h"

#include <getopt.h>

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "ferry/framework/registry.h"

namespace cli {

Flags::Flags(int argc, char** argv, const Syntax& syntax) {
  std::vector<option> options;
  options.reserve(syntax.valued.size() + syntax.switches.size() + 1);
  for (const auto& name : syntax.valued) options.push_back({name.c_str(), required_argument});
  for (const auto& name : syntax.switches) options.push_back({name.c_str(), no_argument});
  options.push_back({});
  optind = 0;
  for (int index = 0, at = 1;; at = optind) {
    const int result = getopt_long(argc, argv, "+:h", options.data(), &index);
    if (result == -1) break;
    if (result == 'h') {
      values_["help"] = "";
      continue;
    }
    if (result == ':') throw std::invalid_argument(std::string(argv[at]) + " needs a value");
    if (result != 0) throw std::invalid_argument(std::string("unknown option ") + argv[at]);
    values_[options[index].name] = optarg ? optarg : "";
  }
  if (optind < argc)
    throw std::invalid_argument(std::string("unexpected argument ") + argv[optind]);
}

std::string Flags::text(const std::string& name, const std::string& fallback) const {
  return has(name) ? values_.at(name) : fallback;
}

std::int64_t Flags::positive(const std::string& name, std::int64_t fallback) const {
  if (!has(name)) return fallback;
  const std::string& text = values_.at(name);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 1) {
    throw std::invalid_argument("--" + name + " needs a positive whole number, not '" + text + "'");
  }
  return value;
}

double Flags::real(const std::string& name, double fallback) const {
  if (!has(name)) return fallback;
  const std::string value = text(name);
  double number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error == std::errc() && end == value.data() + value.size() && std::isfinite(number))
    return number;
  throw std::invalid_argument("--" + name + " needs a number, not '" + value + "'");
}

ferry::Device Flags::device() const {
  const std::uint64_t budget = has("budget") ? ferry::parse_bytes(text("budget")) : UINT64_MAX;
  ferry::Device chosen = ferry::open(text("device", "auto"));
  if (!chosen.is_host()) chosen.set_memory_budget(budget);
  return chosen;
}

std::filesystem::path Flags::path(const std::string& name) const {
  if (text(name).empty()) throw std::invalid_argument("--" + name + " needs a path");
  return user_path(text(name));
}

void Flags::check_folder(const std::string& name) const {
  if (!has(name)) return;
  const std::filesystem::path folder = std::filesystem::absolute(path(name)).parent_path();
  if (!std::filesystem::is_directory(folder))
    throw std::runtime_error("--" + name + ": there is no folder " + folder.string());
}

std::filesystem::path user_path(const std::string& path) {
  const char* start = std::getenv("BUILD_WORKING_DIRECTORY");
  return std::filesystem::path(start ? start : "") / path;
}

int run(int argc, char** argv, Syntax syntax, const std::function<int(const Flags&)>& program) {
  const std::string name = std::filesystem::path(argv[0]).filename();
  syntax.switches.emplace_back("help");
  try {
    const Flags flags(argc, argv, syntax);
    if (!flags.has("help")) return program(flags);
    std::cout << syntax.usage;
    return 0;
  } catch (const std::invalid_argument& error) {
    // In one piece, so that the lines of several ranks do not mix.
    std::cerr << name + ": " + error.what() + "\n\n" + syntax.usage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << name + ": " + error.what() + '\n';
    return 1;
  }
}

}  // namespace cli
