// The type of a tensor's elements, at run time.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "ferry/framework/api.h"

namespace ferry {

/// A kind and a size. Any type that is not a number is opaque, and known by its size alone.
struct DType {
  enum class Kind { kOpaque, kBool, kInt, kUInt, kFloat };

  Kind kind = Kind::kOpaque;
  std::size_t size = 1;  // In bytes.

  bool operator==(const DType&) const = default;

  static const DType kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
      kFloat32, kFloat64;
};

template <class T>
inline constexpr DType dtype_of{std::is_same_v<T, bool>       ? DType::Kind::kBool
                                : std::is_floating_point_v<T> ? DType::Kind::kFloat
                                : std::is_signed_v<T>         ? DType::Kind::kInt
                                : std::is_unsigned_v<T>       ? DType::Kind::kUInt
                                                              : DType::Kind::kOpaque,
                                sizeof(T)};

inline constexpr DType DType::kBool{Kind::kBool, 1};
inline constexpr DType DType::kInt8{Kind::kInt, 1};
inline constexpr DType DType::kInt16{Kind::kInt, 2};
inline constexpr DType DType::kInt32{Kind::kInt, 4};
inline constexpr DType DType::kInt64{Kind::kInt, 8};
inline constexpr DType DType::kUInt8{Kind::kUInt, 1};
inline constexpr DType DType::kUInt16{Kind::kUInt, 2};
inline constexpr DType DType::kUInt32{Kind::kUInt, 4};
inline constexpr DType DType::kUInt64{Kind::kUInt, 8};
inline constexpr DType DType::kFloat32{Kind::kFloat, 4};
inline constexpr DType DType::kFloat64{Kind::kFloat, 8};

/// Such as "float32", or "opaque96" for a struct of 12 bytes.
FERRY_API std::string to_string(DType dtype);
FERRY_API std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace ferry
