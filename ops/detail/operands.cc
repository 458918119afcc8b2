#include "ferry/ops/detail/operands.h"

namespace ferry::ops::detail {
namespace {

template <class Operation, class... More>
std::vector<Access<std::byte>> acquire_operands(const Stream& stream, const Operation& op,
                                                const More&... more) {
  const std::array<AnyRequest, 3 + sizeof...(more)> requests{
      read(op.a), read(op.b),
      op.options.beta == 0 ? AnyRequest(write_only(op.c)) : read_write(op.c), read(more)...};
  return acquire_all(stream, requests);
}

/// The stride of an axis with one index may be anything, and BLAS refuses a leading dimension that
/// is shorter than a row. So such an axis gets the step that it would have in a tensor.
Steps steps_of(const Access<std::byte>& access, const Shape& shape) {
  if (shape.size() == 0) return {0, 0};
  const std::size_t down = shape.rank() - 2;
  const std::int64_t row = shape[down] > 1 ? access.stride(down) : shape[down + 1];
  return {row, down == 1 && shape[0] > 1 ? access.stride(0) : row * shape[down]};
}

}  // namespace

bool may_fuse_layers(const Device& device) {
  const std::string& backend = device.hardware().backend;
  return last_added(implementations<Gemm>(), backend) <
         last_added(implementations<HalfLinear>(), backend);
}

std::array<Steps, 3> dense_steps(const Gemm& op) {
  return {Steps{op.options.transpose_a ? op.m : op.k, op.m * op.k},
          Steps{op.options.transpose_b ? op.k : op.n, op.k * op.n}, Steps{op.n, op.m * op.n}};
}

Operands::Operands(const Stream& stream, const Linear& layer)
    : accesses(acquire_operands(stream, layer.product, layer.bias)),
      steps(dense_steps(layer.product)) {}

Operands::Operands(const Stream& stream, const Gemm& op)
    : accesses(acquire_operands(stream, op)), steps(dense_steps(op)) {}

Operands::Operands(const Stream& stream, const StridedGemm& op)
    : accesses(acquire_operands(stream, op)),
      steps{steps_of(accesses[0], op.a.shape()), steps_of(accesses[1], op.b.shape()),
            steps_of(accesses[2], op.c.shape())} {}

}  // namespace ferry::ops::detail
