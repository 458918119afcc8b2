// A memory budget that lasts for one row.
#pragma once

#include <cstdint>

#include "ferry/ferry.h"

namespace compare {

class ScopedBudget {
 public:
  ScopedBudget(const ferry::Device& device, std::uint64_t bytes)
      : device_(device), before_(device.memory_budget()) {
    device.set_memory_budget(bytes);
  }
  ~ScopedBudget() { device_.set_memory_budget(before_); }
  ScopedBudget(const ScopedBudget&) = delete;
  ScopedBudget& operator=(const ScopedBudget&) = delete;

 private:
  const ferry::Device device_;
  const std::uint64_t before_;
};

}  // namespace compare
