// Times Ferry against a baseline in one run, and reports the ratios.
#pragma once

#include <chrono>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace compare {

/// Takes one sample, and returns the cost of one operation: in seconds, unless the row says not.
using Sampler = std::function<double()>;

/// The seconds for each of `count` calls.
template <class Operation>
double time_each(int count, Operation operation) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) operation();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

/// Keeps the compiler from dropping the work that made `value`.
template <class T>
void keep(T value) {
  asm volatile("" : : "g"(value) : "memory");
}

/// What a shell command prints.
std::string output_of(const std::string& command);

struct Target {
  /// Ferry's cost divided by the baseline's must be at most `ratio`.
  static Target at_most(double ratio) { return {ratio, false}; }
  /// The baseline's cost divided by Ferry's must be at least `ratio`.
  static Target at_least(double ratio) { return {ratio, true}; }
  /// Ferry's cost divided by the baseline's is reported, with no target.
  static Target none() { return {std::nullopt, false}; }

  std::optional<double> ratio;
  bool is_speed;
};

struct Row {
  std::string name;
  std::string baseline;
  Target target;
  int samples = 101;
  std::string unit = "s";
};

class Table {
 public:
  /// `filter` is texts with commas between them. A row is wanted if its name contains any.
  explicit Table(const std::string& filter);

  /// Whether to set a row up at all.
  bool wants(const std::string& name) const;
  /// After a warm-up, samples the two sides in turn, so that drift hits both, and keeps the
  /// medians.
  void measure(const Row& row, const Sampler& ferry, const Sampler& baseline);
  void skip(const std::string& name, const std::string& reason);

  bool empty() const { return results_.empty() && skipped_.empty(); }
  void print(std::ostream& out) const;
  void print_json(std::ostream& out, const std::string& hardware) const;

 private:
  struct Result {
    Row row;
    double ferry;
    double baseline;
    double spread;  // Half the interquartile range of the samples' ratios, over their median.

    double ratio() const { return row.target.is_speed ? baseline / ferry : ferry / baseline; }
    /// The row must have a target.
    bool met() const {
      return row.target.is_speed ? ratio() >= *row.target.ratio : ratio() <= *row.target.ratio;
    }
  };

  std::vector<std::string> texts_;
  std::vector<Result> results_;
  std::vector<std::pair<std::string, std::string>> skipped_;
};

double median(std::vector<double> samples);

}  // namespace compare
