// How types and steps are written in a generated kernel, after prelude.cl.
#pragma once

#include <span>
#include <string>

#include "ferry/ops/detail/program.h"

namespace ferry::ops::gpu {

/// Joins texts and integers. Unlike a stream, it ignores the program's locale.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string all;
  const auto add = [&]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      all += std::to_string(part);
    } else {
      all += part;
    }
  };
  (add(parts), ...);
  return all;
}

const char* name_of(detail::Type type);
/// The type that memory has. The 16-bit floats are `ushort`.
const char* name_of(detail::Stored stored);

/// From what memory has to the `type_of` it, and back.
std::string widened(detail::Stored stored, const std::string& bits);
std::string narrowed(detail::Stored stored, const std::string& value);

/// Defines the type `name` as what memory has, with the macros WIDEN_name and NARROW_name.
std::string types_of(const char* name, detail::Stored stored);

/// Between a value and an unsigned integer with its bytes.
std::string bits_of(detail::Type type, const std::string& value);
std::string from_bits(detail::Type type, const std::string& bits);

/// What memory has for element `j` of the array of 32-bit `words`.
std::string unpacked(detail::Stored stored, const std::string& words);
/// The statement that puts it there. `words` starts as zeros.
std::string packing(detail::Stored stored, const std::string& words, const std::string& bits);

/// A value that reads no input and is no fold. `operand` is the type of its last operand.
std::string step_text(const detail::Value& value, detail::Type operand,
                      std::span<const std::string> x);

/// What a fold of values of this type starts from.
std::string start_of(detail::Op fold, detail::Type type);

}  // namespace ferry::ops::gpu
