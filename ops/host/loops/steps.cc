// Arithmetic, comparisons, conversions and random numbers on tiles.
#include "ferry/ops/host/loops/parts.h"

namespace ferry::ops::cpu {
namespace {

using uint = std::uint32_t;
using ulong = uint64_t;
#define DEVICE [[gnu::always_inline]] inline
#define UNROLL _Pragma("GCC unroll 16")
#define FLOAT_BITS(x) std::bit_cast<uint>(x)
#define BITS_FLOAT(x) std::bit_cast<float>(x)
#define REAL float
#define IS_DOUBLE 0
#define NAMED(name) name##_float
#include "ferry/ops/detail/random.cl"
#define REAL double
#define IS_DOUBLE 1
#define NAMED(name) name##_double
#include "ferry/ops/detail/random.cl"

// The standard library's versions are inline functions, which the linker would share among the
// instruction sets. See kernels.h.
DEVICE float fmod(float x, float y) { return __builtin_fmodf(x, y); }
DEVICE double fmod(double x, double y) { return __builtin_fmod(x, y); }
DEVICE float floor(float x) { return __builtin_floorf(x); }
DEVICE double floor(double x) { return __builtin_floor(x); }
DEVICE float copysign(float x, float y) { return __builtin_copysignf(x, y); }
DEVICE double copysign(double x, double y) { return __builtin_copysign(x, y); }
#define HAS_DOUBLES
#include "ferry/ops/detail/division.cl"

template <auto kFunction, class T>
constexpr Step kCalling = step_of<T, T>([](T x, T y) { return kFunction(x, y); });

/// One of division.cl's, for operands of `type`, which is not `kBool`.
Step division(Op op, Type type) {
  constexpr Step kQuotients[] = {
      kCalling<floor_divide_long, int64_t>, kCalling<floor_divide_ulong, uint64_t>,
      kCalling<floor_divide_float, float>, kCalling<floor_divide_double, double>};
  constexpr Step kRemainders[] = {
      kCalling<remainder_long, int64_t>, kCalling<remainder_ulong, uint64_t>,
      kCalling<remainder_float, float>, kCalling<remainder_double, double>};
  const int which = static_cast<int>(type) - static_cast<int>(Type::kInt);
  if (op == Op::kFloorDivide) return kQuotients[which];
  if (op == Op::kRemainder) return kRemainders[which];
  if (op == Op::kShiftLeft) return kCalling<shift_left_long, int64_t>;
  return type == Type::kInt ? kCalling<shift_right_long, int64_t>
                            : kCalling<shift_right_ulong, uint64_t>;
}

template <int kDigits>
constexpr Step kUniform = step_of<uint64_t, uint64_t>(
    [](uint64_t seed, uint64_t at) { return uniform_float(seed, at, kDigits); });
template <int kDigits>
constexpr Step kWideUniform = step_of<uint64_t, uint64_t>(
    [](uint64_t seed, uint64_t at) { return uniform_double(seed, at, kDigits); });

Step random(Op op, Type type, Stored fits) {
  if (op == Op::kNormal) {
    return type == Type::kFloat ? step_of<uint64_t, uint64_t>([](uint64_t seed, uint64_t at) {
      return normal_float(seed, at);
    })
                                : step_of<uint64_t, uint64_t>([](uint64_t seed, uint64_t at) {
                                    return normal_double(seed, at);
                                  });
  }
  constexpr Step kNarrow[] = {kUniform<11>, kUniform<8>, kUniform<24>};
  constexpr Step kWide[] = {kWideUniform<11>, kWideUniform<8>, kWideUniform<24>, kWideUniform<53>};
  const int which = static_cast<int>(fits) - static_cast<int>(Stored::kFloat16);
  return type == Type::kFloat ? kNarrow[which] : kWide[which];
}

/// If `x` is not a float, this is the neighbour whose last bit is set.
float to_odd(double x) {
  const auto near = static_cast<float>(x);
  if (near == x || __builtin_isnan(x)) return near;
  const bool is_beyond = __builtin_fabs(near) > __builtin_fabs(x);
  return std::bit_cast<float>((std::bit_cast<uint>(near) - is_beyond) | 1);
}

template <class T>
T whole_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto left = static_cast<uint64_t>(exponent); left != 0; left /= 2, factor *= factor)
    result *= left % 2 != 0 ? factor : 1;
  return static_cast<T>(result);
}

/// Null for an operation that is not among these.
template <class T>
Step arithmetic(Op op) {
  // Unsigned arithmetic wraps around, and has the same bits as signed.
  using Wraps = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  // NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself
  switch (op) {
    case Op::kNegate:
      return step_of<Wraps>([](Wraps x) { return -x; });
    case Op::kAdd:
      return step_of<Wraps, Wraps>([](Wraps x, Wraps y) { return x + y; });
    case Op::kSubtract:
      return step_of<Wraps, Wraps>([](Wraps x, Wraps y) { return x - y; });
    case Op::kMultiply:
      return step_of<Wraps, Wraps>([](Wraps x, Wraps y) { return x * y; });
    case Op::kDivide:
    case Op::kQuotient:
      return step_of<T, T>([](T x, T y) { return std::is_integral_v<T> && y == 0 ? 0 : x / y; });
    case Op::kMaximum:
      return step_of<T, T>([](T x, T y) { return x > y || x != x ? x : y; });
    case Op::kMinimum:
      return step_of<T, T>([](T x, T y) { return x < y || x != x ? x : y; });
    case Op::kLess:
      return step_of<T, T>([](T x, T y) -> Truth { return x < y; });
    case Op::kLessEqual:
      return step_of<T, T>([](T x, T y) -> Truth { return x <= y; });
    case Op::kEqual:
      return step_of<T, T>([](T x, T y) -> Truth { return x == y; });
    case Op::kNotEqual:
      return step_of<T, T>([](T x, T y) -> Truth { return x != y; });
    case Op::kSelect:
      return step_of<Truth, T, T>([](Truth is, T yes, T no) { return is != 0 ? yes : no; });
    default:
      break;
  }
  // NOLINTEND(misc-redundant-expression)
  if constexpr (std::is_integral_v<T>) {
    if (op == Op::kPow) return step_of<T, T>([](T x, T y) { return whole_power(x, y); });
    if (op == Op::kBitAnd) return step_of<T, T>([](T x, T y) { return x & y; });
    if (op == Op::kBitOr) return step_of<T, T>([](T x, T y) { return x | y; });
    if (op == Op::kBitXor) return step_of<T, T>([](T x, T y) { return x ^ y; });
    if (op == Op::kAbs)
      return step_of<T>([](T x) { return x > 0 ? static_cast<Wraps>(x) : -static_cast<Wraps>(x); });
  }
  return nullptr;
}

template <class To, class From>
constexpr Step kConvert = step_of<From>([](From x) {
  return std::is_same_v<To, Truth> ? static_cast<To>(x != 0) : static_cast<To>(x);
});

}  // namespace

Step FERRY_BUILT(_step)(Op op, Type type, Type operand, Stored stored) {
  if (op == Op::kRound || op == Op::kTruncate) return FERRY_BUILT(_narrowing)(op, operand, stored);
  if (op == Op::kUniform || op == Op::kNormal) return random(op, type, stored);
  if (op == Op::kFloorDivide || op == Op::kRemainder || op == Op::kShiftLeft ||
      op == Op::kShiftRight)
    return division(op, type);
  if (op == Op::kToOdd) return step_of<double>([](double x) { return to_odd(x); });
  return with_type(operand, [&]<class From>(From) -> Step {
    if (op == Op::kConvert) return with_type(type, []<class To>(To) { return kConvert<To, From>; });
    // Truth values are only ever converted, or select.
    if constexpr (!std::is_same_v<From, Truth>) {
      if (const Step step = arithmetic<From>(op)) return step;
    }
    return FERRY_BUILT(_function)(op, type);
  });
}

const Loops FERRY_BUILT(_loops){
    FERRY_BUILT(_step), FERRY_BUILT(_moves),     FERRY_BUILT(_fold), FERRY_BUILT(_row_product),
    FERRY_BUILT(_rows), FERRY_BUILT(_copy_runs), FERRY_BUILT(_weigh)};

}  // namespace ferry::ops::cpu
