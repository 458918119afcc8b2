#include "benchmarks/table.h"

#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <ostream>
#include <sstream>

namespace compare {
namespace {

constexpr int kNameWidth = 36;

std::string amount(double value, const std::string& unit) {
  std::ostringstream out;
  out << std::setprecision(4);
  if (unit != "s") {
    out << value << ' ' << unit;
  } else if (value < 1e-6) {
    out << value * 1e9 << " ns";
  } else if (value < 1e-3) {
    out << value * 1e6 << " us";
  } else {
    out << value * 1e3 << " ms";
  }
  return out.str();
}

double spread_of(const std::vector<double>& ours, const std::vector<double>& theirs) {
  std::vector<double> ratios(ours.size());
  std::ranges::transform(ours, theirs, ratios.begin(), std::divides());
  std::ranges::sort(ratios);
  const std::size_t quarter = ratios.size() / 4;
  return (ratios[ratios.size() - 1 - quarter] - ratios[quarter]) / 2 / median(ratios);
}

}  // namespace

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::string output_of(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are the benchmark's own
  const std::unique_ptr<FILE, int (*)(FILE*)> child(popen(command.c_str(), "r"), pclose);
  std::string text;
  for (int c = 0; child && (c = std::fgetc(child.get())) != EOF;) text += static_cast<char>(c);
  return text;
}

Table::Table(const std::string& filter) {
  std::istringstream list(filter);
  for (std::string text; std::getline(list, text, ',');) {
    if (!text.empty()) texts_.push_back(text);
  }
}

bool Table::wants(const std::string& name) const {
  const auto in_name = [&](const std::string& text) {
    return name.find(text) != std::string::npos;
  };
  return texts_.empty() || std::ranges::any_of(texts_, in_name);
}

void Table::measure(const Row& row, const Sampler& ferry, const Sampler& baseline) {
  if (!wants(row.name)) return;
  ferry();
  baseline();
  std::vector<double> ours;
  std::vector<double> theirs;
  for (int i = 0; i < row.samples; ++i) {
    if (i % 2 == 0) ours.push_back(ferry());
    theirs.push_back(baseline());
    if (i % 2 != 0) ours.push_back(ferry());
  }
  results_.push_back({row, median(ours), median(theirs), spread_of(ours, theirs)});
}

void Table::skip(const std::string& name, const std::string& reason) {
  if (wants(name)) skipped_.emplace_back(name, reason);
}

void Table::print(std::ostream& out) const {
  out << std::left << std::setw(kNameWidth) << "row" << std::setw(12) << "Ferry" << std::setw(12)
      << "baseline" << std::setw(8) << "ratio" << std::setw(8) << "spread" << std::setw(17)
      << "target" << "the baseline is\n";
  for (const Result& result : results_) {
    const Row& row = result.row;
    std::ostringstream target;
    if (row.target.ratio) {
      target << (row.target.is_speed ? ">= " : "<= ") << *row.target.ratio
             << (result.met() ? " met" : " MISSED");
    } else {
      target << "none";
    }
    out << std::setw(kNameWidth) << row.name << std::setw(12) << amount(result.ferry, row.unit)
        << std::setw(12) << amount(result.baseline, row.unit) << std::fixed << std::setprecision(3)
        << std::setw(8) << result.ratio() << std::setw(8) << result.spread << std::setw(17)
        << target.str() << row.baseline << '\n';
  }
  for (const auto& [name, reason] : skipped_)
    out << std::setw(kNameWidth) << name << "skipped: " << reason << '\n';
}

void Table::print_json(std::ostream& out, const std::string& hardware) const {
  nlohmann::ordered_json document{{"hardware", hardware}, {"rows", nlohmann::json::array()}};
  for (const Result& result : results_) {
    const Row& row = result.row;
    document["rows"].push_back({{"name", row.name},
                                {"unit", row.unit},
                                {"ferry", result.ferry},
                                {"baseline", result.baseline},
                                {"baseline_is", row.baseline},
                                {"ratio", result.ratio()},
                                {"spread", result.spread}});
    if (!row.target.ratio) continue;
    nlohmann::ordered_json& entry = document["rows"].back();
    entry[row.target.is_speed ? "at_least" : "at_most"] = *row.target.ratio;
    entry["met"] = result.met();
  }
  for (const auto& [name, reason] : skipped_)
    document["rows"].push_back({{"name", name}, {"skipped", reason}});
  out << document.dump(1) << '\n';
}

}  // namespace compare
