#include "ferry/ops/detail/operands.h"

#include "ferry/ops/detail/implementations.h"

namespace ferry::ops::detail {

using ferry::detail::Mode;
using ferry::detail::Operand;

bool may_fuse_layers(const Device& device) {
  const std::string& backend = device.hardware().backend;
  return last_added(implementations<Gemm>(), backend) <
         last_added(implementations<HalfLinear>(), backend);
}

std::array<Steps, 3> dense_steps(const Gemm& op) {
  return {Steps{op.options.transpose_a ? op.m : op.k, op.m * op.k},
          Steps{op.options.transpose_b ? op.k : op.n, op.k * op.n}, Steps{op.n, op.m * op.n}};
}

template <class Operation>
std::span<const Operand> Operands::list(const Operation& op, Operand more) {
  uses_ = {{{&op.a, Mode::kRead},
            {&op.b, Mode::kRead},
            {&op.c, op.options.beta == 0 ? Mode::kWriteOnly : Mode::kReadWrite},
            more}};
  return std::span(uses_).first(more.handle ? 4 : 3);
}

// The stride of an axis with one index may be anything, and BLAS refuses a leading dimension that
// is shorter than a row. So such an axis gets the step that it would have in a tensor.
Steps Operands::steps_of(std::size_t k) const {
  const Shape& shape = uses_[k].handle->shape();
  if (shape.size() == 0) return {0, 0};
  std::array<std::int64_t, 3> strides{};
  open_.strides(k, std::span(strides).first(shape.rank()));
  const std::size_t down = shape.rank() - 2;
  const std::int64_t row = shape[down] > 1 ? strides[down] : shape[down + 1];
  return {row, down == 1 && shape[0] > 1 ? strides[0] : row * shape[down]};
}

Operands::Operands(const Stream& stream, const Linear& layer)
    : where_(stream),
      open_(where_, list(layer.product, {&layer.bias, Mode::kRead})),
      steps_(dense_steps(layer.product)) {}

Operands::Operands(const Stream& stream, const Gemm& op)
    : where_(stream), open_(where_, list(op, {})), steps_(dense_steps(op)) {}

Operands::Operands(const Stream& stream, const StridedGemm& op, const AnyTensor* workspace)
    : where_(stream),
      open_(where_, list(op, {workspace, Mode::kWriteOnly})),
      steps_{steps_of(0), steps_of(1), steps_of(2)} {}

}  // namespace ferry::ops::detail
