// Watches a run of the suite: it ends a test that hangs, and prints the table of capabilities.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

namespace ferry::conformance {

class Report : public ::testing::EmptyTestEventListener {
 public:
  void OnTestStart(const ::testing::TestInfo& test) override;
  void OnTestEnd(const ::testing::TestInfo& test) override;
  void print() const;

 private:
  struct Counts {
    int passed = 0;
    int failed = 0;
  };

  // By capability, then by device.
  std::map<std::string, std::map<std::string, Counts>> counts_;
};

}  // namespace ferry::conformance
