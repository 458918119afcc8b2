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
  enum class Kind {
    kOpaque,
    kBool,
    kInt,
    kUInt,
    kFloat,
    kBFloat,
    kComplex,
    // What checkpoints hold, which Ferry only carries. The last three are packs of 2 or 4 values.
    kFloat8E4M3,
    kFloat8E4M3Fnuz,
    kFloat8E5M2,
    kFloat8E5M2Fnuz,
    kFloat8E8M0,
    kFloat4x2,
    kFloat6E2M3x4,
    kFloat6E3M2x4,
  };

  Kind kind = Kind::kOpaque;
  std::size_t size = 1;  // In bytes.

  bool operator==(const DType&) const = default;

  static const DType kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
      kFloat16, kBFloat16, kFloat32, kFloat64;
};

namespace detail {
template <class T>
concept Complex =
    std::is_floating_point_v<typename T::value_type> && requires(T value) { value.imag(); };
}  // namespace detail

/// Specialise it for a number type of your own.
template <class T>
inline constexpr DType dtype_of{detail::Complex<T>            ? DType::Kind::kComplex
                                : std::is_same_v<T, bool>     ? DType::Kind::kBool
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
inline constexpr DType DType::kFloat16{Kind::kFloat, 2};
inline constexpr DType DType::kBFloat16{Kind::kBFloat, 2};
inline constexpr DType DType::kFloat32{Kind::kFloat, 4};
inline constexpr DType DType::kFloat64{Kind::kFloat, 8};

/// What an element's address must be a multiple of; 1 where the type is not known.
constexpr std::size_t alignment_of(DType dtype) noexcept {
  if (dtype.kind == DType::Kind::kComplex && dtype.size > 1) return dtype.size / 2;
  return dtype.kind == DType::Kind::kOpaque || dtype.kind > DType::Kind::kComplex ? 1 : dtype.size;
}

/// Such as "float32", or "opaque96" for a struct of 12 bytes.
FERRY_API std::string to_string(DType dtype);
FERRY_API std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace ferry
