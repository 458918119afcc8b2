// Checking an operation's arguments.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "ferry/ferry.h"

namespace ferry::ops::detail {

class Checks {
 public:
  /// What is checked of a tensor or a view.
  struct Operand {
    template <class Handle>
    Operand(const Handle* handle) : shape(&handle->shape()), dtype(handle->dtype()) {}

    const Shape* shape;
    DType dtype;
  };
  using Tensors = std::initializer_list<Operand>;

  /// The tensors must be all float32 or all float64, and last as long as this.
  Checks(const char* operation, Tensors tensors, bool allow_16_bits = false);

  /// `rule` says what the shapes should have been.
  void shapes(bool hold, const char* rule, const AnyTensor* also = nullptr) const {
    if (!hold) refuse(rule, also);
  }
  void same_shapes() const;
  void int32(const AnyTensor& tensor) const;

 private:
  [[noreturn]] void refuse(const char* rule, const AnyTensor* also) const;

  const char* operation_;
  std::array<const Shape*, 6> shapes_{};
  std::size_t count_;
};

inline bool is_real(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

inline std::int64_t last_extent(const Shape& shape) {
  return shape.rank() == 0 ? 1 : shape.extents().back();
}

inline AnyTensor reshaped(AnyTensor tensor, Shape shape) {
  tensor.reshape(std::move(shape));
  return tensor;
}

/// An input, or a copy of it if writing `out` would disturb it.
class Apart {
 public:
  Apart(const AnyTensor& input, const AnyTensor& out, bool in_place_is_safe = false)
      : input_(input) {
    if (input.overlaps(out) && !(in_place_is_safe && input.aliases(out))) copy_ = input.clone();
  }
  operator const AnyTensor&() const { return copy_ ? *copy_ : input_; }

 private:
  const AnyTensor& input_;
  std::optional<AnyTensor> copy_;
};

}  // namespace ferry::ops::detail
