#include "ferry/tensor/shape.h"

#include <algorithm>
#include <ostream>

#include "ferry/framework/error.h"

namespace ferry {

Shape::Shape(std::initializer_list<detail::Extent> extents) {
  std::ranges::transform(extents, make_room(extents.size()).begin(), &detail::Extent::value);
  validate();
}

Shape::Shape(std::span<const std::int64_t> extents) {
  std::ranges::copy(extents, make_room(extents.size()).begin());
  validate();
}

std::span<std::int64_t> Shape::make_room(std::size_t rank) {
  if (rank > small_.size()) spilled_.resize(rank);
  rank_ = rank;
  return {rank > small_.size() ? spilled_.data() : small_.data(), rank};
}

void Shape::validate() const {
  std::int64_t product = 1;
  for (const std::int64_t extent : extents()) {
    if (extent < 0) {
      throw Error(ErrorCode::kInvalidShape,
                  "the shape " + to_string(*this) + " has a negative extent");
    }
    if (extent > 0 && __builtin_mul_overflow(product, extent, &product)) {
      throw Error(ErrorCode::kInvalidShape, "the shape " + to_string(*this) + " overflows 64 bits");
    }
  }
}

std::int64_t Shape::operator[](std::size_t axis) const {
  if (axis >= rank()) {
    throw Error(ErrorCode::kInvalidShape,
                "the shape " + to_string(*this) + " has no axis " + std::to_string(axis));
  }
  return extents()[axis];
}

std::size_t Shape::size() const noexcept {
  std::size_t product = 1;
  for (const std::int64_t extent : extents()) product *= static_cast<std::size_t>(extent);
  return product;
}

Shape Shape::with_rows(std::int64_t rows) const {
  if (rank() == 0) throw Error(ErrorCode::kInvalidShape, "a shape of rank 0 has no rows");
  Shape shape = *this;
  shape.make_room(rank()).front() = rows;
  shape.validate();
  return shape;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t extent : shape.extents()) {
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  }
  return "[" + text + "]";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace ferry
