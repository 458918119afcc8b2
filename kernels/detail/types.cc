#include "ferry/kernels/detail/types.h"

#include <bit>
#include <cstring>

#include "ferry/kernels/detail/lookup.h"

namespace ferry::detail::portable {

bool is_packed(const Type& type) {
  return type.dtype == DType::kBool || computed_dtype(type.dtype) != type.dtype;
}

DType computed_dtype(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

std::string stored_name(const Type& type) {
  if (type.record) return device_name(*type.record);
  if (type.dtype == DType::kFloat32) return "float";
  if (type.dtype == DType::kFloat64) return "double";
  constexpr const char* kBySize[] = {"char", "short", "int", "long"};
  return (type.dtype.kind == DType::Kind::kInt ? "" : "u") +
         std::string(kBySize[std::countr_zero(type.dtype.size)]);
}

std::string computed_name(const Type& type) {
  if (type.dtype == DType::kBool) return "bool";
  return is_packed(type) ? "float" : stored_name(type);
}

std::string tag_of(const Type& type) {
  return type.record ? device_name(*type.record) : to_string(type.dtype);
}

std::string one_word_for(const Tokens& tokens, Piece type) {
  if (tokens[type.end - 1] == "*") return "*";
  const auto has = [&](std::string_view word) { return tokens.mentions(type, word); };
  for (const std::string size : {"char", "short", "long", "int"}) {
    if (has(size)) return (has("unsigned") ? "u" : "") + size;
  }
  return has("unsigned") ? "uint" : tokens[type.end - 1].text;
}

std::span<const DType> numbers(bool with_double) {
  static constexpr DType kAll[] = {DType::kInt8,    DType::kUInt8,  DType::kInt16, DType::kUInt16,
                                   DType::kInt32,   DType::kUInt32, DType::kInt64, DType::kUInt64,
                                   DType::kFloat32, DType::kFloat64};
  return std::span(kAll).first(std::size(kAll) - (with_double ? 0 : 1));
}

std::string literal(const Type& type, const void* bytes) {
  // Writing the value as its bits keeps it exact, even for infinities and the most negative
  // integer.
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes, type.dtype.size);
  const std::string number = std::to_string(bits);
  if (type.dtype == DType::kFloat32) return "as_float(" + number + "U)";
  if (type.dtype == DType::kFloat64) return "as_double(" + number + "UL)";
  return "((" + computed_name(type) + ")" + number + "UL)";
}

}  // namespace ferry::detail::portable
