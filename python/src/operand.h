// An argument of a formula: a tensor, a number, or an array that becomes one of those.
#pragma once

#include "dtypes.h"
#include "tensor.h"

namespace ferry::python {

class Operand {
 public:
  /// Throws a TypeError if `given` is not numeric.
  Operand(const char* operation, nb::handle given);
  /// Whether an operator should take it, or leave it to the other operand.
  static bool suits(nb::handle given);

  /// Null for a number.
  Tensor* tensor() const noexcept { return tensor_; }
  const Shape& shape() const noexcept;
  /// For one of Python's own numbers, what it would be on its own.
  DType dtype() const noexcept { return dtype_; }
  /// Whether it is one of Python's own numbers, which take their type from the other operand.
  bool is_weak() const noexcept { return is_weak_; }
  /// The value of an operand that is a number.
  double real() const noexcept { return real_; }
  /// Whether `dtype` has its value. Only an integer of Python's can fail to fit.
  bool fits(DType dtype) const noexcept;

  /// Records the tensor's present view or formula. Call it before the functions below, which can
  /// then run without the GIL.
  void fix();
  /// Its value, ready to be computed with as a `dtype`, which holds all values of its own type.
  /// Throws an OverflowError unless `fits(dtype)`.
  ops::Expr as(DType dtype) const;
  /// As `as`, but a number is cast to `dtype` too. Use it where no tensor in the formula would give
  /// the number that type.
  ops::Expr typed(DType dtype) const;
  /// Its value in its own type, for a parameter such as a rate or a seed.
  ops::Expr as_given() const;
  /// Whether it is not 0.
  ops::Expr truth() const;
  /// Its value, for `assign` to store as any `dtype`.
  ops::Expr stored_as(DType dtype) const;

 private:
  bool take_number(nb::handle given);

  nb::object holder_;
  Tensor* tensor_ = nullptr;
  DType dtype_;
  bool is_weak_ = true;
  double real_ = 0;
  std::uint64_t bits_ = 0;
  bool has_bits_ = false;  // It is an integer from -2^63 to 2^64 - 1.
  std::optional<ops::Expr> fixed_;
  bool needs_rounding_ = false;
};

/// `numpy.result_type`
DType common_type(const Operand& x, const Operand& y);

/// Throws `kInvalidShape` if they do not broadcast.
Shape broadcast(const char* operation, const Shape& a, const Shape& b);

}  // namespace ferry::python
