#include "ferry/framework/detail/report.h"

#include <algorithm>
#include <iomanip>
#include <span>
#include <sstream>
#include <vector>

namespace ferry::detail {
namespace {

constexpr std::size_t kMostRows = 4096;
constexpr std::size_t kRowsShown = 20;
constexpr std::uint64_t kRoundTripsThatBounce = 3;
constexpr std::string_view kArrow = " -> ";

std::string label(const Activity& activity) {
  std::string text = !activity.tensor.empty() ? activity.tensor
                     : activity.line.empty()  ? "-"
                                              : "unnamed, at " + activity.line;
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, '?');
  return text;
}

}  // namespace

void Report::add(const Activity& activity) {
  using Kind = Activity::Kind;
  if (activity.kind == Kind::kLaunch || activity.kind == Kind::kGraph ||
      activity.kind == Kind::kStreamWait)
    return;
  const std::lock_guard lock(mutex_);
  Table& table = activity.kind == Kind::kTransfer   ? transfers_
                 : activity.kind == Kind::kWait     ? waits_
                 : activity.kind == Kind::kEviction ? evictions_
                                                    : notes_;
  std::pair key(label(activity), activity.subject);
  if (table.size() >= kMostRows && !table.contains(key)) key = {"(all others)", ""};
  Total& total = table[key];
  ++total.count;
  total.amount += activity.kind == Kind::kWait ? activity.length.count() * 1e6 : activity.bytes;
}

void Report::print(std::ostream& out) {
  const std::lock_guard lock(mutex_);
  Table bouncing;
  for (const auto& [key, there] : transfers_) {
    const auto& [tensor, route] = key;
    const std::size_t arrow = route.find(kArrow);
    if (arrow == std::string::npos) continue;
    const std::string from = route.substr(0, arrow);
    const std::string to = route.substr(arrow + kArrow.size());
    const auto back = transfers_.find({tensor, std::string(to).append(kArrow).append(from)});
    if (from >= to || back == transfers_.end()) continue;
    const std::uint64_t trips = std::min(there.count, back->second.count);
    if (trips < kRoundTripsThatBounce) continue;
    bouncing[{tensor, std::string(from).append(" <-> ").append(to)}] = {
        trips, there.amount + back->second.amount};
  }
  std::ostringstream text;
  text << "Ferry's report\n";
  print(text, "Transfers", "bytes", transfers_);
  print(text, "The host waited", "us", waits_);
  print(text, "Evictions", "bytes", evictions_);
  print(text, "Tensors that bounce", "bytes", bouncing);
  print(text, "Notes", nullptr, notes_);
  out << text.str();
}

void Report::print(std::ostream& out, const char* title, const char* unit, const Table& table) {
  if (table.empty()) return;
  std::vector<std::pair<Table::key_type, Total>> rows(table.begin(), table.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.amount; });
  double sum = 0;
  for (const auto& [key, total] : rows) sum += total.amount;
  out << std::fixed << std::setprecision(0) << '\n' << title;
  if (unit) out << ": " << sum << ' ' << unit;
  for (const auto& [key, total] : std::span(rows).first(std::min(rows.size(), kRowsShown))) {
    out << '\n' << std::right << std::setw(9) << total.count << " x";
    if (unit) out << std::setw(15) << total.amount << ' ' << unit;
    out << "  " << std::left << std::setw(24) << key.second << ' ' << (unit ? key.first : "");
  }
  if (rows.size() > kRowsShown) out << "\n  and " << rows.size() - kRowsShown << " more";
  out << '\n';
}

}  // namespace ferry::detail
