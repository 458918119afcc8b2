// The element types that operations know, and the one place that turns a `DType` into a C++ type.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>

#include "ferry/framework/error.h"
#include "ferry/ops/detail/steps.h"
#include "ferry/tensor/half.h"

namespace ferry::ops::detail {

/// A set of element types.
template <class... T>
struct Types {
  static constexpr std::array<DType, sizeof...(T)> kAll{dtype_of<T>...};

  static constexpr bool has(DType dtype) { return ((dtype == dtype_of<T>) || ...); }

  /// Such as "float32 or float64".
  static std::string names() {
    std::string text;
    for (std::size_t i = 0; i < kAll.size(); ++i)
      text.append(i == 0 ? "" : i + 1 == kAll.size() ? " or " : ", ").append(to_string(kAll[i]));
    return text;
  }

  /// Calls `action(T())` for the type that `dtype` names. Any other type is an error, so that none
  /// is ever taken for another.
  template <class Action>
  static void dispatch(DType dtype, Action&& action) {
    if (!((dtype == dtype_of<T> && (action(T()), true)) || ...)) {
      throw Error(ErrorCode::kInvalidArgument,
                  "an operation got " + to_string(dtype) + " where it needs " + names());
    }
  }
};

using Reals = Types<float, double>;
using Floats = Types<Half, BFloat16, float, double>;
using Indices = Types<std::int32_t, std::int64_t>;
/// In the order of `Stored`.
using Numbers = Types<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                      std::uint16_t, std::uint32_t, std::uint64_t, Half, BFloat16, float, double>;

constexpr DType dtype_for(Stored stored) { return Numbers::kAll[static_cast<std::size_t>(stored)]; }

/// What a floating-point type is computed in.
constexpr DType computed_for(DType dtype) {
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}
template <class T>
using ComputedFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Throws `kInvalidArgument`.
[[noreturn]] void refuse_type(const char* operation, const std::string& needed, DType found);

/// Throws `kInvalidArgument` unless `dtype` is among `Numbers`.
inline Stored stored_of(const char* operation, DType dtype) {
  for (std::size_t i = Numbers::kAll.size(); i-- > 0;) {
    if (Numbers::kAll[i] == dtype) return static_cast<Stored>(i);
  }
  refuse_type(operation, Numbers::names(), dtype);
}

}  // namespace ferry::ops::detail
