#include "ferry/tensor/detail/movement/uncached_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace ferry::testing {
namespace {

TEST(UncachedCopy, CopiesExactlyItsBytesAtAnyAlignment) {
  std::minstd_rand random;
  for (const std::size_t size : {1, 100, 16383, 16384, 16385, 16447, 16448, 100'003}) {
    std::vector<std::byte> source(size + 3);
    for (std::byte& each : source) each = static_cast<std::byte>(random());
    for (std::size_t start = 0; start < 70; start += 7) {
      std::vector<std::byte> target(size + 140);
      std::vector<std::byte> expected = target;
      std::copy_n(&source[3], size, &expected[start]);
      detail::copy_uncached(&source[3], &target[start], size);
      ASSERT_TRUE(target == expected) << size << " bytes at " << start;
    }
  }
}

}  // namespace
}  // namespace ferry::testing
