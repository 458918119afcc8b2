// Acquiring what a product works on, and finding its leading dimensions.
#pragma once

#include <array>
#include <cstdint>

#include "ferry/ferry.h"
#include "ferry/ops/primitives.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::detail {

/// A product with a float32 c and at least one 16-bit input. It is a separate operation so that a
/// `Gemm` that a program has added never gets it.
struct MixedGemm : StridedGemm {
  static constexpr char kName[] = "mixed_gemm";
};

/// A `Linear` in float16 or bfloat16. Added implementations never get it.
struct HalfLinear : Linear {
  static constexpr char kName[] = "half_linear";
};

/// Whether a layer's product may run in Ferry's own fused kernel. It may not once a program has
/// added a `Gemm` for the backend, since that is meant to do the products of layers too.
bool may_fuse_layers(const Device& device);

/// The elements from one stored row to the next, and from one matrix of a batch to the next.
struct Steps {
  std::int64_t row, matrix;
};

/// The steps of a, b and c, in that order, when all are dense.
std::array<Steps, 3> dense_steps(const Gemm& op);

/// Open accesses to a, b and c, in that order, and then to one more tensor if there is one. Blocks
/// and throws as `acquire` does.
class Operands {
 public:
  /// The fourth operand is the layer's bias.
  Operands(const Stream& stream, const Linear& layer);
  Operands(const Stream& stream, const Gemm& op);
  /// `workspace` is written.
  Operands(const Stream& stream, const StridedGemm& op, const AnyTensor* workspace = nullptr);

  ferry::detail::OpenOperands* operator->() { return &open_; }
  const ferry::detail::Lease& operator[](std::size_t k) const { return open_[k]; }
  const std::array<Steps, 3>& steps() const { return steps_; }

 private:
  template <class Operation>
  std::span<const ferry::detail::Operand> list(const Operation& op, ferry::detail::Operand more);
  Steps steps_of(std::size_t k) const;

  const Where where_;
  std::array<ferry::detail::Operand, 4> uses_{};
  ferry::detail::OpenOperands open_;
  std::array<Steps, 3> steps_;
};

}  // namespace ferry::ops::detail
