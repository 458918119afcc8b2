// Turns a list of ranks into a sorted set.
#pragma once

#include <algorithm>
#include <vector>

namespace ferry::mpi::detail {

inline std::vector<int> sorted_unique(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

}  // namespace ferry::mpi::detail
