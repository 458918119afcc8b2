// The host's version of the functions that a kernel's body may call with no qualifier, such as
// `sqrt` and `atomic_add`. Users do not include this header themselves.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <type_traits>

#include "ferry/kernels/elements.h"

namespace ferry::detail::portable {

/// Adds `value` to `so_far`, or takes the smaller or larger of the two. A NaN in `value` never wins
/// a minimum or a maximum, as with `std::min(so_far, value)`.
template <Fold kFold, class T>
constexpr T folded(T so_far, T value) {
  if constexpr (kFold == Fold::kSum) return static_cast<T>(so_far + value);
  if constexpr (kFold == Fold::kMinimum) return value < so_far ? value : so_far;
  if constexpr (kFold == Fold::kMaximum) return so_far < value ? value : so_far;
}

/// The result of folding no values.
template <Fold kFold, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if constexpr (kFold == Fold::kSum) {
    return T{};
  } else if constexpr (Limits::has_infinity) {
    return kFold == Fold::kMinimum ? Limits::infinity() : -Limits::infinity();
  } else {
    return kFold == Fold::kMinimum ? Limits::max() : Limits::lowest();
  }
}

/// Implements `atomic_add`, `atomic_min` or `atomic_max`. If `kShared` is false, no other thread
/// uses the element, so a plain update is enough.
template <Fold kFold, bool kShared>
class Atomic {
 public:
  template <class T>
    requires std::is_arithmetic_v<T> && (!std::is_const_v<T> && !std::is_same_v<T, bool>)
  T operator()(T& element, const auto& operand) const {
    const auto value = static_cast<T>(operand);
    if constexpr (kShared && kFold == Fold::kSum && std::is_integral_v<T>) {
      return __atomic_fetch_add(&element, value, __ATOMIC_RELAXED);
    } else {
      return update(&element, [value](T old) { return folded<kFold>(old, value); });
    }
  }

  template <class T>
  float operator()(NarrowElement<T>&& element, const auto& operand) const {
    const auto next = [value = static_cast<float>(operand)](std::uint16_t old) {
      return narrow<T>(folded<kFold>(widen<T>(old), value));
    };
    return widen<T>(update(static_cast<NarrowElement<T>&&>(element).bits(), next));
  }

 private:
  template <class T>
  static T update(T* element, auto next) {
    T old;
    if constexpr (kShared) {
      __atomic_load(element, &old, __ATOMIC_RELAXED);
      while (true) {
        T wanted = next(old);
        // Most calls of a minimum or maximum change nothing, and then need not own the cache line.
        if (__builtin_memcmp(&wanted, &old, sizeof old) == 0) break;
        if (__atomic_compare_exchange(element, &old, &wanted, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED))
          break;
      }
    } else {
      old = *element;
      *element = next(old);
    }
    return old;
  }
};

namespace language {

// kernels/detail/builtins.cc has the same list for devices.
// NOLINTBEGIN(misc-unused-using-decls)
using std::abs, std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atan2, std::atanh,
    std::cbrt, std::ceil, std::copysign, std::cos, std::cosh, std::erf, std::erfc, std::exp,
    std::exp2, std::expm1, std::fabs, std::fdim, std::floor, std::fma, std::fmax, std::fmin,
    std::fmod, std::hypot, std::isfinite, std::isinf, std::isnan, std::ldexp, std::lgamma,
    std::llrint, std::llround, std::log, std::log10, std::log1p, std::log2, std::lrint, std::lround,
    std::nearbyint, std::nextafter, std::pow, std::remainder, std::rint, std::round, std::signbit,
    std::sin, std::sinh, std::sqrt, std::tan, std::tanh, std::tgamma, std::trunc;
// NOLINTEND(misc-unused-using-decls)

template <class T>
auto rsqrt(T x) {
  return 1 / std::sqrt(plain(x));
}

/// Unlike std's, these take any two types of number, and give the type of their sum.
template <class A, class B>
constexpr auto min(A a, B b) -> decltype(plain(a) + plain(b)) {
  using Sum = decltype(plain(a) + plain(b));
  return folded<Fold::kMinimum>(static_cast<Sum>(a), static_cast<Sum>(b));
}

template <class A, class B>
constexpr auto max(A a, B b) -> decltype(plain(a) + plain(b)) {
  using Sum = decltype(plain(a) + plain(b));
  return folded<Fold::kMaximum>(static_cast<Sum>(a), static_cast<Sum>(b));
}

template <class X, class Low, class High>
constexpr auto clamp(X x, Low low, High high) {
  return min(max(x, low), high);
}

// These are what a `FERRY_FUNCTION` calls. In a kernel's own body they are hidden by parameters of
// the same names, through which a loop can pass the versions that make plain updates.
inline constexpr Atomic<Fold::kSum, true> atomic_add;
inline constexpr Atomic<Fold::kMinimum, true> atomic_min;
inline constexpr Atomic<Fold::kMaximum, true> atomic_max;

}  // namespace language

}  // namespace ferry::detail::portable
