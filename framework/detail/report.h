// The table that FERRY_REPORT asks for.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <mutex>

#include "ferry/framework/detail/span.h"

namespace ferry::detail {

class Report {
 public:
  void add(const Activity& activity);
  void print(std::ostream& out);

 private:
  struct Total {
    std::uint64_t count = 0;
    double amount = 0;
  };
  /// By tensor, then route or device.
  using Table = std::map<std::pair<std::string, std::string>, Total>;

  static void print(std::ostream& out, const char* title, const char* unit, const Table& table);

  std::mutex mutex_;
  Table transfers_;
  Table waits_;
  Table evictions_;
  Table notes_;
};

}  // namespace ferry::detail
