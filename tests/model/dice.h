// Random choices that are cheap to seed, so that each step can have its own.
#pragma once

#include <cstdint>

namespace ferry::model {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  /// From 0 to `limit` - 1. The limit is positive.
  std::int64_t below(std::int64_t limit) {
    // A linear congruential generator, whose high bits are its good ones.
    state_ = state_ * 6364136223846793005U + 1;
    return static_cast<std::int64_t>((state_ >> 32) * static_cast<std::uint64_t>(limit) >> 32);
  }
  /// From `least` to `most`, both included.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + below(most - least + 1);
  }
  bool one_in(std::int64_t count) { return below(count) == 0; }

 private:
  std::uint64_t state_;
};

}  // namespace ferry::model
