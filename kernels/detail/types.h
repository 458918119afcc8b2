// How a kernel's types are spelled on a device.
#pragma once

#include <string>

#include "ferry/kernels/description.h"
#include "ferry/kernels/detail/tokens.h"

namespace ferry::detail::portable {

inline bool is_view(const Type& type) { return type.rank != Type::kNoView; }

/// Whether an element must be converted between memory and the body. OpenCL has no arithmetic on
/// 16 bits, and leaves the size of `bool` open.
bool is_packed(const Type& type);

/// The type of an element in memory.
std::string stored_name(const Type& type);
/// The type of an element in a body, where `Half` and `BFloat16` are `float`.
std::string computed_name(const Type& type);
DType computed_dtype(DType dtype);
/// Tells apart the types that `stored_name` does not, as in `ferry_load_float16`.
std::string tag_of(const Type& type);
/// Such as "ulong" for `const unsigned long int`.
std::string one_word_for(const Tokens& tokens, Piece type);

/// The types of number that a body has, other than `bool`.
std::span<const DType> numbers(bool with_double);

/// An expression for the value at `bytes`, which is a number of this type.
std::string literal(const Type& type, const void* bytes);

/// Calls `function(T())` with the C++ type of a number in a body.
template <class Function>
void visit_computed(DType dtype, Function function) {
  const auto is_one_of = [&](auto... zeros) {
    return ((dtype_of<decltype(zeros)> == computed_dtype(dtype) && (function(zeros), true)) || ...);
  };
  is_one_of(float(), double(), std::int32_t(), std::int64_t(), std::uint32_t(), std::uint64_t(),
            std::int16_t(), std::uint16_t(), std::int8_t(), std::uint8_t(), bool());
}

}  // namespace ferry::detail::portable
