// The host's inner loops for formulas, built once for each instruction set, as kernels.h explains.
//
// They work on tiles: short arrays of one `Type`. A loop gives an element the same result wherever
// in a tile it is, and whatever its neighbours are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ferry/ops/detail/steps.h"

namespace ferry::ops::cpu {

using detail::Op;
using detail::Stored;
using detail::Type;

/// Elements of a tensor that make a tile of `outer` runs of `inner` values. Strides count elements.
struct Block {
  std::int64_t outer, inner, outer_stride, inner_stride;

  bool operator==(const Block&) const = default;
};

/// `out` may be one of the operands.
using Step = void (*)(std::int64_t count, void* out, const void* x, const void* y, const void* z);

/// Between a tensor and a tile of the `type_of` what it holds.
struct Moves {
  void (*load)(const void* from, const Block& block, void* tile);
  void (*store)(const void* tile, const Block& block, void* to);
  /// Adds `stride` times an index to each element's place. Indices are in [0, `extent`), or bad.
  void (*gather)(const void* from, const Block& block, const std::int64_t* indices,
                 std::int64_t stride, std::int64_t extent, void* tile);
};

/// Copies `count` runs of `bytes`, each apart from its source or the very same. Run i is taken
/// `offsets[i]` bytes further on, if there are offsets.
using CopyRuns = void (*)(std::int64_t count, std::int64_t bytes, const std::byte* from,
                          std::int64_t from_pitch, const std::int64_t* offsets, std::byte* to,
                          std::int64_t to_pitch);

/// What a fold has found so far for each of some rows. A value takes eight bytes.
struct Partials {
  void* values;
  std::int64_t* positions;
};

/// The positions of a tile's columns.
struct Positions {
  std::int64_t first, stride;
};

struct Fold {
  void (*start)(std::int64_t count, Partials partials);
  /// Takes in a tile that holds one row after another.
  void (*along)(std::int64_t rows, std::int64_t columns, const void* tile, Positions positions,
                Partials partials);
  /// Takes in a tile that holds one column after another. Element i goes to partial i % `width`.
  void (*across)(std::int64_t count, std::int64_t width, const void* tile, Positions positions,
                 Partials partials);
  /// Takes in `count` of `others`, from `first` on.
  void (*merge)(std::int64_t count, Partials others, std::int64_t first, Partials partials);
  void (*finish)(std::int64_t count, Partials partials, void* tile);
};

/// out += alpha x op(b), for a row x of k floats and a b of 16 or 32 bits whose rows are `stride`
/// apart.
using RowProduct = void (*)(std::int64_t n, std::int64_t k, float alpha, const float* x,
                            const void* b, std::int64_t stride, bool transposed, float* out);

enum class RowOperation : std::uint8_t {
  kSoftmax,
  kSoftmaxGradient,
  kLayerNorm,
  kLayerNormGradient
};

/// What the widest vector holds.
inline constexpr std::int64_t kShortestFusedRow = 16;

/// Dense operands that compute in float32, as rows.h describes.
struct RowWork {
  struct Operand {
    void* data;
    Stored stored;
  };

  Operand inputs[3], out;
  std::int64_t columns;
  double epsilon;
};

/// For rows [`begin`, `end`). A softmax into 16 bits needs `room` for a row, and layer norm's
/// gradient leaves its two rows of sums there.
using RowLoop = void (*)(const RowWork& work, std::int64_t begin, std::int64_t end, float* room);

/// A tile's step of a softmax: raises `largest` to the largest of `scores`, turns each into
/// exp(score - largest) and returns their sum. `count` is at least `kShortestFusedRow`.
using Weigh = float (*)(std::int64_t count, float* scores, float* largest);

struct Loops {
  /// For a `Value`: `operand` is the type of its last operand.
  Step (*step)(Op op, Type type, Type operand, Stored stored);
  const Moves& (*moves)(Stored stored);
  const Fold& (*fold)(Op op, Type operand);
  RowProduct (*row_product)(Stored stored);
  RowLoop (*rows)(RowOperation operation);
  CopyRuns copy_runs;
  Weigh weigh;
};

// NOLINTBEGIN(bugprone-dynamic-static-initializers): they are constant
extern const Loops baseline_loops;
extern const Loops avx2_loops;
extern const Loops avx512_loops;
// NOLINTEND(bugprone-dynamic-static-initializers)

}  // namespace ferry::ops::cpu
