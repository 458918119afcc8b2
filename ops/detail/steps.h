// The vocabulary of formulas: what a step can do, and the types that it does it in.
//
// The host's inner loops include this, so it must define no function that is not constexpr.
#pragma once

#include <cstdint>

namespace ferry::ops::detail {

/// The order groups them by their number of operands, which `arity` relies on.
enum class Op : std::uint8_t {
  kTensor,
  kNumber,
  kPosition,  // The element's row-major index over some of the axes.

  kGather,    // A tensor's element, with the operand as its index along one axis.
  kCast,      // What a user asked for. Typing turns it into the next four.
  kConvert,   // Between two `Type`s, but never from a floating-point one to an integer.
  kTruncate,  // A floating-point number to the nearest value towards zero that a `Stored` has.
  kRound,     // What storing as a narrow `Stored` and loading again would give.
  kToOdd,     // A double to a float such that rounding that to 16 bits rounds only once.
  kNegate,
  kAbs,
  kFloor,
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kSigmoid,
  kGelu,
  kSin,
  kCos,
  kErf,
  kSum,
  kMax,
  kMin,

  kArgmax,  // Of a value and its position.
  kArgmin,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kQuotient,  // Of integers that are not negative.
  kFloorDivide,
  kRemainder,  // With the sign of the divisor.
  kBitAnd,     // These five are of integers.
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
  kPow,
  kMaximum,
  kMinimum,
  kLess,
  kLessEqual,
  kEqual,
  kNotEqual,
  kUniform,  // Of a seed and a position.
  kNormal,

  kSelect,
};

constexpr int arity(Op op) {
  return op < Op::kGather ? 0 : op < Op::kArgmax ? 1 : op < Op::kSelect ? 2 : 3;
}
/// A fold combines all the values of a row into one.
constexpr bool is_fold(Op op) { return op >= Op::kSum && op <= Op::kArgmin; }
constexpr bool finds_position(Op op) { return op == Op::kArgmax || op == Op::kArgmin; }
constexpr bool compares(Op op) { return op >= Op::kLess && op <= Op::kNotEqual; }

/// What values are computed in. Both kinds of integer have 64 bits.
enum class Type : std::uint8_t { kBool, kInt, kUInt, kFloat, kDouble };

constexpr bool is_floating(Type type) { return type == Type::kFloat || type == Type::kDouble; }

/// What tensors hold, in the order of `Numbers` in types.h.
enum class Stored : std::uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

/// The type that an element has once it is loaded.
constexpr Type type_of(Stored stored) {
  return stored == Stored::kBool      ? Type::kBool
         : stored < Stored::kUInt64   ? Type::kInt
         : stored == Stored::kUInt64  ? Type::kUInt
         : stored == Stored::kFloat64 ? Type::kDouble
                                      : Type::kFloat;
}

/// What holds every value of `type`, unchanged.
constexpr Stored stored_of(Type type) {
  constexpr Stored kAll[] = {Stored::kBool, Stored::kInt64, Stored::kUInt64, Stored::kFloat32,
                             Stored::kFloat64};
  return kAll[static_cast<int>(type)];
}

constexpr int size_of(Stored stored) {
  constexpr int kAll[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kAll[static_cast<int>(stored)];
}

/// The binary digits in a floating-point type's significand.
constexpr int digits_of(Stored stored) {
  constexpr int kAll[] = {11, 8, 24, 53};
  return kAll[static_cast<int>(stored) - static_cast<int>(Stored::kFloat16)];
}

}  // namespace ferry::ops::detail
