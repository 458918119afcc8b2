// A program as the host runs it: lists of calls to inner loops, each on whole tiles.
#pragma once

#include "ferry/ops/detail/schedule.h"
#include "ferry/ops/host/loops.h"
#include "ferry/ops/host/tiling.h"

namespace ferry::ops::cpu {

/// Register i points at the tile of value i. A value that is the same within a row has a tile with
/// one entry for each row, and if elements need it, a second register with a copy for each element.
struct Instruction {
  enum class Kind : std::uint8_t {
    kLoad,
    kCount,
    kGather,
    kGatherRows,  // Its index is the same within a row.
    kSpread,
    kStep,
    kStepAndStore,  // Straight into the output if that is contiguous here.
    kStore,
    kFold,
  };

  Kind kind;
  Stored stored = Stored::kBool;
  /// Whether a load may point its register at the tensor itself if no conversion is needed.
  bool may_borrow = true;
  /// Whether its tile stays as it is until it runs again, and so may still be right.
  bool keeps_tile = false;
  std::int16_t result = -1;
  std::array<std::int16_t, 3> sources{-1, -1, -1};
  std::int16_t operand = -1;
  std::int16_t buffer = -1;  // A fold has three: for its result, then its `Partials`.
  union {
    Step step;
    const Moves* moves;
    const Fold* fold;
  };
  const Moves* output = nullptr;
};

struct Code {
  /// Each is a range of `instructions`.
  struct Pass {
    int before, elements, folds, end;
  };
  struct Constant {
    int value, buffer;
  };

  Code(const detail::Program& program, const Tiling& tiling, const Loops& loops);

  detail::Small<Instruction, 24> instructions;
  detail::Small<Pass, 4> passes;
  detail::Small<Constant, 8> constants;  // Numbers, whose tiles are filled once.
  int buffers = 0;
};

}  // namespace ferry::ops::cpu
