#include "ferry/ops/detail/checks.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "ferry/ops/detail/types.h"

namespace ferry::ops::detail {

void refuse_type(const char* operation, const std::string& needed, DType found) {
  throw Error(ErrorCode::kInvalidArgument,
              std::string(operation) + " needs " + needed + ", and got " + to_string(found));
}

Shape one_for_each_row(const Shape& shape) {
  boost::container::small_vector<std::int64_t, 8> extents(shape.extents().begin(),
                                                          shape.extents().end());
  if (!extents.empty()) extents.back() = 1;
  return Shape(std::span<const std::int64_t>(extents.data(), extents.size()));
}

std::vector<Interval> all_of(const Shape& shape) {
  std::vector<Interval> box;
  box.reserve(shape.rank());
  for (const std::int64_t extent : shape.extents()) box.emplace_back(0, extent);
  return box;
}

AnyView with_last_axis(const AnyView& x) {
  boost::container::small_vector<std::int64_t, 8> extents(x.shape().extents().begin(),
                                                          x.shape().extents().end());
  extents.push_back(1);
  return x.reshaped(Shape(std::span<const std::int64_t>(extents.data(), extents.size())));
}

Checks::Checks(const char* operation, Tensors tensors, Needs needs)
    : operation_(operation), count_(tensors.size()) {
  std::ranges::transform(tensors, shapes_.begin(), &Operand::shape);
  const DType first = tensors.begin()->dtype;
  const auto suits = [&](const Operand& tensor) {
    const DType dtype = tensor.dtype;
    if (needs == Needs::kOneNumber) return dtype == first && Numbers::has(dtype);
    const bool may_mix = needs == Needs::kFloats || std::rbegin(tensors)->dtype == DType::kFloat32;
    return Floats::has(dtype) &&
           (may_mix ? (dtype == DType::kFloat64) == (first == DType::kFloat64) : dtype == first);
  };
  if (std::ranges::all_of(tensors, suits)) return;
  std::string found;
  for (const Operand& tensor : tensors)
    found += (found.empty() ? "" : ", ") +
             (tensor.dtype == DType{} ? "no tensor" : to_string(tensor.dtype));
  const std::string needed =
      needs == Needs::kOneNumber ? "one type, of " + Numbers::names()
      : needs == Needs::kFloats
          ? "one floating-point type, or a mix of float16, bfloat16 and float32"
          : "one floating-point type, or a float32 output with inputs of float16, bfloat16 or "
            "float32";
  throw Error(ErrorCode::kInvalidArgument,
              std::string(operation) + " needs " + needed + ", and got " + found);
}

void Checks::number(bool holds, const char* rule, std::int64_t given) const {
  if (!holds)
    refuse((std::string(rule) + " (it is " + std::to_string(given) + ")").c_str(), nullptr);
}

void Checks::same_shapes() const {
  for (std::size_t i = 1; i < count_; ++i) shapes(*shapes_[i] == *shapes_[0], "equal shapes");
}

void Checks::indices(const AnyView& x) const {
  if (!Indices::has(x.dtype())) refuse_type(operation_, "int32 or int64 indices", x.dtype());
}

void Checks::refuse(const char* rule, const AnyView* also) const {
  std::string found;
  for (std::size_t i = 0; i < count_; ++i) found += (i == 0 ? "" : ", ") + to_string(*shapes_[i]);
  if (also) found += " with " + to_string(also->shape());
  throw Error(ErrorCode::kInvalidShape,
              std::string(operation_) + " needs " + rule + ", and got " + found);
}

}  // namespace ferry::ops::detail
