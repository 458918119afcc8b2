// Acquiring what a product works on, and finding its leading dimensions.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ferry/ferry.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::detail {

/// A product whose c is float32, and whose a and b are not both. Added implementations never get
/// it.
struct MixedGemm : StridedGemm {
  static constexpr char kName[] = "mixed_gemm";
};

/// A `Linear` in float16 or bfloat16. Added implementations never get it.
struct HalfLinear : Linear {
  static constexpr char kName[] = "half_linear";
};

/// False if a program has added a `Gemm`, which is meant to do the products of layers too.
bool may_fuse_layers(const Device& device);

/// The elements from one stored row to the next, and from one matrix of a batch to the next.
struct Steps {
  std::int64_t row, matrix;
};

/// Of a, b and c, in that order.
std::array<Steps, 3> dense_steps(const Gemm& op);

/// Open accesses to a, b and c, in that order, and then to a layer's bias. Blocks and throws as
/// `acquire` does.
struct Operands {
  Operands(const Stream& stream, const Linear& layer);
  Operands(const Stream& stream, const Gemm& op);
  Operands(const Stream& stream, const StridedGemm& op);

  std::vector<Access<std::byte>> accesses;
  std::array<Steps, 3> steps;
};

}  // namespace ferry::ops::detail
