// Element types by name, and NumPy 2's rules for the type of a result.
#pragma once

#include "parameters.h"

namespace ferry::python {

/// From a name, or from a type of NumPy's, PyTorch's or Python's.
DType dtype_from(DTypeLike given);
/// A `ferry.DType`.
nb::object name_of(DType dtype);

constexpr bool is_integer(DType dtype) {
  return dtype.kind == DType::Kind::kInt || dtype.kind == DType::Kind::kUInt;
}
constexpr bool is_floating(DType dtype) {
  return dtype.kind == DType::Kind::kFloat || dtype.kind == DType::Kind::kBFloat;
}
/// Whether operations take it. Ferry only carries the others.
constexpr bool is_number(DType dtype) {
  return dtype == DType::kBool || ((is_integer(dtype) || is_floating(dtype)) && dtype.size <= 8);
}
/// Whether Ferry computes it in a wider type.
constexpr bool is_narrow(DType dtype) { return dtype.size < (is_floating(dtype) ? 4 : 8); }
/// Throws a TypeError, as NumPy does for an operation that has no meaning for the type.
[[noreturn]] void refuse_type(const char* operation, DType dtype);
/// Throws `kInvalidArgument` unless `is_number(dtype)`.
void require_number(const char* operation, DType dtype);

/// `numpy.promote_types`. bfloat16 goes as float16 does, and the two give float32.
DType promote(DType a, DType b);
/// The type of `sqrt(x)`.
inline DType floating_for(DType dtype) {
  return is_floating(dtype) ? dtype : promote(dtype, DType::kFloat16);
}

/// The type of `sum(x)`: bools and integers widen to 64 bits.
inline DType sum_type(DType dtype) {
  if (dtype.kind == DType::Kind::kUInt) return DType::kUInt64;
  return is_integer(dtype) || dtype == DType::kBool ? DType::kInt64 : dtype;
}

/// Throws a TypeError unless NumPy would store such a result in an `out` of type `to`.
void require_same_kind(const char* operation, DType from, DType to);

}  // namespace ferry::python
