#include "ferry/ops/detail/checks.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <charconv>

#include "ferry/ops/detail/types.h"

namespace ferry::ops::detail {

void refuse_type(const char* operation, const std::string& needed, DType found) {
  throw Error(ErrorCode::kInvalidArgument,
              std::string(operation) + " needs " + needed + ", and got " + to_string(found));
}

void refuse_option(const char* operation, const char* rule, double given) {
  std::array<char, 32> digits{};
  std::to_chars(digits.data(), &digits.back(), given);
  throw Error(ErrorCode::kInvalidArgument,
              std::string(operation) + " needs " + rule + ", and got " + digits.data());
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

Checks::Checks(const char* operation, Tensors tensors, Needs needs) : operation_(operation) {
  for (const Operand& tensor : tensors) {
    if (!tensor.is_left_out) shapes_[count_++] = tensor.shape;
  }
  const DType first = tensors.begin()->dtype;
  const auto suits = [&](const Operand& tensor) {
    if (tensor.is_left_out) return true;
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
  const bool lacks_one = std::ranges::any_of(
      tensors, [](const Operand& x) { return x.dtype == DType{} && !x.is_left_out; });
  const std::string needed =
      lacks_one                    ? "a tensor for an argument that is {}"
      : needs == Needs::kOneNumber ? "one type, of " + Numbers::names()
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

void Checks::result(const Shape& given, const Shape& needed) const {
  if (given != needed) refuse(("a y or dy of " + to_string(needed)).c_str(), nullptr);
}

void Checks::outputs(std::span<const AnyView* const> all) const {
  const auto refuse_with = [&](const char* why) {
    throw Error(ErrorCode::kInvalidArgument, std::string(operation_) + ": " + why);
  };
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i]->is_read_only()) refuse_with("an output is read-only");
    for (const AnyView* earlier : all.first(i)) {
      if (all[i]->overlaps(*earlier)) refuse_with("two outputs overlap");
    }
  }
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
