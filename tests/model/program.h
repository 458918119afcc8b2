// Random programs of tensor operations.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <vector>

namespace ferry::model {

inline constexpr int kTensorsForAThread = 5;

/// Its numbers are taken modulo what is there when it runs, so any part of a program is a program.
struct Step {
  enum class Kind {
    kFill,
    kUpdate,
    kCombine,
    kCheck,
    kTouch,
    kAbandon,
    kPrefetch,
    kDrop,
    kDiscard,
    kClone,
    kResize,
    kBudget,
    kNewStream,
    kScatter
  };

  int thread;
  Kind kind;
  int tensor;
  int other;
  std::uint32_t stream;
  std::uint32_t begin;
  std::uint32_t length;
  std::uint32_t value;
};

struct Program {
  std::uint64_t seed;
  int threads;
  std::vector<Step> steps;
};

Program generate(std::uint64_t seed);

std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace ferry::model
