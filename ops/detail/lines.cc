#include "ferry/ops/detail/lines.h"

#include "ferry/ops/detail/job.h"

namespace ferry::ops::detail {

std::size_t axis_of(const char* operation, int axis, const Shape& shape) {
  const auto rank = static_cast<int>(shape.rank());
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw Error(ErrorCode::kInvalidShape, std::string(operation) + ": " + to_string(shape) +
                                            " has no axis " + std::to_string(axis));
}

Shape as_lines(const Shape& shape, std::size_t axis) {
  return {Shape(shape.extents().first(axis)).size(), shape[axis],
          Shape(shape.extents().subspan(axis + 1)).size()};
}

AnyTensor dense_as(const char* operation, const Stream& stream, const AnyView& x, DType dtype) {
  if (x.is_dense() && x.dtype() == dtype) return AnyTensor::from_dense(x);
  AnyTensor copy(dtype, x.shape(), "a packed operand");
  evaluate(operation, stream, copy, x);
  return copy;
}

}  // namespace ferry::ops::detail
