// The type of a tensor's elements, at run time.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "ferry/framework/api.h"

namespace ferry {

/// An element type, as a kind and a size. A type that is not a number is opaque, and only its size
/// is known.
struct DType {
  /// How an element's bits are read. The kinds after `kComplex` occur in model checkpoints. Ferry
  /// stores and moves them, but does not compute with them.
  enum class Kind {
    kOpaque,          ///< Not a number, such as a struct.
    kBool,            ///< `bool`.
    kInt,             ///< A signed integer.
    kUInt,            ///< An unsigned integer.
    kFloat,           ///< An IEEE 754 floating-point number.
    kBFloat,          ///< A bfloat16 number.
    kComplex,         ///< Two floating-point numbers, as in `std::complex`.
    kFloat8E4M3,      ///< The 8-bit format `float8_e4m3fn`.
    kFloat8E4M3Fnuz,  ///< The 8-bit format `float8_e4m3fnuz`.
    kFloat8E5M2,      ///< The 8-bit format `float8_e5m2`.
    kFloat8E5M2Fnuz,  ///< The 8-bit format `float8_e5m2fnuz`.
    kFloat8E8M0,      ///< The 8-bit scale `float8_e8m0fnu`.
    kFloat4x2,        ///< Two 4-bit values, packed in one element.
    kFloat6E2M3x4,    ///< Four 6-bit E2M3 values, packed in one element.
    kFloat6E3M2x4,    ///< Four 6-bit E3M2 values, packed in one element.
  };

  /// The kind of element.
  Kind kind = Kind::kOpaque;
  /// The size of an element in bytes.
  std::size_t size = 1;

  /// Whether the kinds and the sizes are equal.
  bool operator==(const DType&) const = default;

  static const DType kBool;      ///< The type of `bool`.
  static const DType kInt8;      ///< The type of `std::int8_t`.
  static const DType kInt16;     ///< The type of `std::int16_t`.
  static const DType kInt32;     ///< The type of `std::int32_t`.
  static const DType kInt64;     ///< The type of `std::int64_t`.
  static const DType kUInt8;     ///< The type of `std::uint8_t`.
  static const DType kUInt16;    ///< The type of `std::uint16_t`.
  static const DType kUInt32;    ///< The type of `std::uint32_t`.
  static const DType kUInt64;    ///< The type of `std::uint64_t`.
  static const DType kFloat16;   ///< The type of `Half`.
  static const DType kBFloat16;  ///< The type of `BFloat16`.
  static const DType kFloat32;   ///< The type of `float`.
  static const DType kFloat64;   ///< The type of `double`.
};

namespace detail {
template <class T>
concept Complex =
    std::is_floating_point_v<typename T::value_type> && requires(T value) { value.imag(); };
}  // namespace detail

/// The `DType` of the C++ type `T`. Specialise it for a number type of your own.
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

/// The number of bytes that an element's address must be a multiple of. It is 1 for opaque types
/// and for the kinds after `kComplex`.
constexpr std::size_t alignment_of(DType dtype) noexcept {
  if (dtype.kind == DType::Kind::kComplex && dtype.size > 1) return dtype.size / 2;
  return dtype.kind == DType::Kind::kOpaque || dtype.kind > DType::Kind::kComplex ? 1 : dtype.size;
}

/// Text such as "float32", or "opaque96" for a struct of 12 bytes. Does not block, and throws no
/// `Error`.
FERRY_API std::string to_string(DType dtype);
/// Writes `to_string(dtype)`.
FERRY_API std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace ferry
