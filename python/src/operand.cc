#include "operand.h"

#include <cmath>

#include "ferry/tensor/half.h"

namespace ferry::python {
namespace {

bool is_plain_number(nb::handle given) {
  return PyFloat_CheckExact(given.ptr()) || PyLong_CheckExact(given.ptr()) ||
         PyBool_Check(given.ptr());
}

/// The type of a result that has a `weak` number and an operand of type `other`.
DType with_weak(DType weak, DType other) {
  const bool is_higher =
      (is_floating(weak) && !is_floating(other)) || (is_integer(weak) && other == DType::kBool);
  return is_higher ? weak : other;
}

}  // namespace

Operand::Operand(const char* operation, nb::handle given) : holder_(nb::borrow(given)) {
  tensor_ = Tensor::in(given);
  if (!tensor_ && take_number(given)) return;
  is_weak_ = false;
  if (!tensor_) {
    // An array is copied, since Ferry would not hear of a later write to it.
    holder_ = call_helper("ferry._numpy", "operand", given);
    tensor_ = Tensor::in(holder_);
  }
  if (tensor_) {
    dtype_ = tensor_->dtype();
  } else {
    take_number(holder_[0]);
    dtype_ = dtype_from(nb::object(holder_[1]));
  }
  require_number(operation, dtype_);
}

bool Operand::suits(nb::handle given) {
  return Tensor::in(given) || is_plain_number(given) ||
         nb::cast<bool>(call_helper("ferry._numpy", "is_array_like", given));
}

bool Operand::take_number(nb::handle given) {
  if (!is_plain_number(given)) return false;
  if (PyFloat_CheckExact(given.ptr())) {
    dtype_ = DType::kFloat64;
    real_ = PyFloat_AsDouble(given.ptr());
    return true;
  }
  dtype_ = PyBool_Check(given.ptr()) ? DType::kBool : DType::kInt64;
  real_ = PyLong_AsDouble(given.ptr());
  if (real_ == -1 && PyErr_Occurred()) throw nb::python_error();
  bits_ = real_ < 0 ? PyLong_AsLongLong(given.ptr()) : PyLong_AsUnsignedLongLong(given.ptr());
  has_bits_ = !PyErr_Occurred();
  PyErr_Clear();
  return true;
}

const Shape& Operand::shape() const noexcept {
  static const Shape& of_number = *new Shape;  // NOLINT(*-exception-at-new): once
  return tensor_ ? tensor_->shape() : of_number;
}

bool Operand::fits(DType dtype) const noexcept {
  if (!is_weak_ || !is_integer(dtype_) || !is_integer(dtype)) return true;
  const bool is_signed = dtype.kind == DType::Kind::kInt;
  const std::uint64_t highest = UINT64_MAX >> (64 - 8 * dtype.size + is_signed);
  return has_bits_ && (real_ < 0 ? is_signed && ~bits_ <= highest : bits_ <= highest);
}

void Operand::fix() {
  if (!tensor_) return;
  const Formula* const formula = tensor_->formula();
  fixed_ = formula ? formula->expression : tensor_->leaf();
  needs_rounding_ = formula && formula->needs_rounding;
}

ops::Expr Operand::as(DType dtype) const {
  if (tensor_) {
    ops::Expr own = needs_rounding_ ? ops::cast(*fixed_, dtype_) : *fixed_;
    // The other integers all compute as int64, and the other floating-point types as float32.
    const bool changes = dtype != dtype_ && (dtype == DType::kUInt64 || dtype == DType::kFloat64 ||
                                             (is_floating(dtype) && !is_floating(dtype_)));
    return changes ? ops::cast(std::move(own), dtype) : own;
  }
  if (dtype == DType::kFloat16) return static_cast<float>(Half(static_cast<float>(real_)));
  if (dtype == DType::kBFloat16) return static_cast<float>(BFloat16(static_cast<float>(real_)));
  if (is_floating(dtype)) return real_;
  if (!fits(dtype))
    throw std::overflow_error("a Python integer is out of bounds for " + to_string(dtype));
  if (dtype == DType::kBool) return real_ != 0;
  return real_ < 0 ? ops::Expr(static_cast<std::int64_t>(bits_)) : ops::Expr(bits_);
}

ops::Expr Operand::typed(DType dtype) const {
  return tensor_ ? as(dtype) : ops::cast(as(dtype), dtype);
}

ops::Expr Operand::as_given() const { return as(fits(dtype_) ? dtype_ : DType::kUInt64); }

ops::Expr Operand::truth() const {
  if (!tensor_) return as(DType::kBool);
  return dtype_ == DType::kBool ? as(dtype_) : ops::cast(as(dtype_), DType::kBool);
}

ops::Expr Operand::stored_as(DType dtype) const {
  if (tensor_) return dtype == dtype_ ? *fixed_ : as(dtype_);
  if (!is_floating(dtype_) || !is_integer(dtype)) return as(dtype);
  if (!std::isfinite(real_))
    throw Error(ErrorCode::kInvalidArgument, "NaN and infinity cannot become " + to_string(dtype));
  Operand whole = *this;
  whole.dtype_ = DType::kInt64;
  whole.real_ = std::trunc(real_);
  whole.has_bits_ = real_ >= -0x1p63 && real_ < 0x1p64;
  if (whole.has_bits_) {
    whole.bits_ = real_ < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(real_))
                            : static_cast<std::uint64_t>(real_);
  }
  return whole.as(dtype);
}

DType common_type(const Operand& x, const Operand& y) {
  if (x.is_weak() == y.is_weak()) return promote(x.dtype(), y.dtype());
  return x.is_weak() ? with_weak(x.dtype(), y.dtype()) : with_weak(y.dtype(), x.dtype());
}

Shape broadcast(const char* operation, const Shape& a, const Shape& b) {
  if (b.rank() == 0 || a == b) return a;
  const auto longer = (a.rank() < b.rank() ? b : a).extents();
  const auto shorter = (a.rank() < b.rank() ? a : b).extents();
  Extents extents(longer.begin(), longer.end());
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    std::int64_t& extent = extents[longer.size() - shorter.size() + i];
    if (extent == 1) extent = shorter[i];
    if (extent != shorter[i] && shorter[i] != 1) {
      throw Error(ErrorCode::kInvalidShape, std::string(operation) + ": the shapes " +
                                                to_string(a) + " and " + to_string(b) +
                                                " do not broadcast");
    }
  }
  return shape_from(extents);
}

}  // namespace ferry::python
