#include "ferry/ops/detail/checks.h"

#include <algorithm>

namespace ferry::ops::detail {

Checks::Checks(const char* operation, Tensors tensors, bool allow_16_bits)
    : operation_(operation), count_(tensors.size()) {
  std::ranges::transform(tensors, shapes_.begin(), &Operand::shape);
  const DType first = tensors.begin()->dtype;
  const bool allowed =
      is_real(first) || (allow_16_bits && (first == DType::kFloat16 || first == DType::kBFloat16));
  if (allowed &&
      std::ranges::all_of(tensors, [&](const Operand& tensor) { return tensor.dtype == first; }))
    return;
  std::string found;
  for (const Operand& tensor : tensors)
    found += (found.empty() ? "" : ", ") + to_string(tensor.dtype);
  throw Error(ErrorCode::kInvalidArgument,
              std::string(operation) + " needs one floating-point type, and got " + found);
}

void Checks::same_shapes() const {
  for (std::size_t i = 1; i < count_; ++i) shapes(*shapes_[i] == *shapes_[0], "equal shapes");
}

void Checks::int32(const AnyTensor& tensor) const {
  if (tensor.dtype() == DType::kInt32) return;
  throw Error(
      ErrorCode::kInvalidArgument,
      std::string(operation_) + " needs int32 indices, and got " + to_string(tensor.dtype()));
}

void Checks::refuse(const char* rule, const AnyTensor* also) const {
  std::string found;
  for (std::size_t i = 0; i < count_; ++i) found += (i == 0 ? "" : ", ") + to_string(*shapes_[i]);
  if (also) found += " with " + to_string(also->shape());
  throw Error(ErrorCode::kInvalidShape,
              std::string(operation_) + " needs " + rule + ", and got " + found);
}

}  // namespace ferry::ops::detail
