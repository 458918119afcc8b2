// The mathematical functions on tiles.
#include <Eigen/Core>
#include <cmath>
#include <unsupported/Eigen/SpecialFunctions>

#include "ferry/ops/host/loops/parts.h"

namespace ferry::ops::cpu {
namespace {

// Eigen takes the end of a longer array one element at a time, with other code and so with other
// last bits. An array of this length is whole vectors on any CPU.
constexpr int kBatch = 32;
template <class T>
using Batch = Eigen::Array<T, kBatch, 1>;

/// Eigen's functions clamp or flush what is extreme. So a function has three parts: `fast` for a
/// batch, `is_odd` for the arguments and results that it cannot be trusted with, and `exact`.
template <class Function, class T>
[[gnu::flatten]] void in_batches(int64_t count, void* out, const void* first, const void* second,
                                 const void* /*third*/) {
  const auto run = [](const T* x, const T* y, T* into) {
    Batch<T> result = Function::fast(Eigen::Map<const Batch<T>>(x), Eigen::Map<const Batch<T>>(y));
    int odd = 0;
#pragma omp simd reduction(| : odd)
    for (int i = 0; i < kBatch; ++i) odd |= Function::is_odd(x[i], result.data()[i]);
    for (int i = 0; odd != 0 && i < kBatch; ++i) {
      if (Function::is_odd(x[i], result[i]))
        result[i] = static_cast<T>(Function::exact(x[i], y[i]));
    }
    Eigen::Map<Batch<T>>{into} = result;
  };
  const auto* const x = static_cast<const T*>(first);
  const auto* const y = second ? static_cast<const T*>(second) : x;
  for (int64_t done = 0; done < count; done += kBatch) {
    const T* sources[] = {x + done, y + done};
    T* target = static_cast<T*>(out) + done;
    const int64_t left = count - done;
    T padded[2][kBatch];
    if (left < kBatch) [[unlikely]] {
      for (int k = 0; k < 2; ++k) {
        for (int i = 0; i < kBatch; ++i) padded[k][i] = i < left ? sources[k][i] : 1;
        sources[k] = padded[k];
      }
      target = padded[0];
    }
    run(sources[0], sources[1], target);
    if (left < kBatch) __builtin_memcpy(static_cast<T*>(out) + done, padded[0], left * sizeof(T));
  }
}

template <class T>
T magnitude(T x) {
  return x < 0 ? -x : x;
}

template <class T>
bool is_normal(T x) {
  return (magnitude(x) >= std::numeric_limits<T>::min()) &
         (magnitude(x) <= std::numeric_limits<T>::max());
}

/// Within this, neither exp(x) nor its inverse is subnormal.
template <class T>
constexpr T kExpLimit = sizeof(T) == 4 ? 87 : 708;
/// Below minus this, exp(x) is 0. Masks make that common, so it has to be quick.
template <class T>
constexpr T kExpEnd = sizeof(T) == 4 ? 104 : 746;

struct Exp {
  static auto fast(const auto& x, const auto& /*y*/) { return x.exp(); }
  template <class T>
  static bool is_odd(T x, T /*result*/) {
    return !(magnitude(x) < kExpLimit<T>);
  }
  template <class T>
  static double exact(T x, T /*y*/) {
    return x < -kExpEnd<T> ? 0 : __builtin_exp(x);
  }
};

struct Sigmoid {
  static auto fast(const auto& x, const auto& /*y*/) { return ((-x).exp() + 1).inverse(); }
  static bool is_odd(auto x, auto result) { return Exp::is_odd(x, result); }
  static double exact(double x, double /*y*/) {
    return x > 0 ? 1 / (1 + __builtin_exp(-x)) : __builtin_exp(x) / (1 + __builtin_exp(x));
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel below zero.
struct Gelu {
  template <class X>
  static auto fast(const X& x, const X& /*y*/) {
    using T = typename X::Scalar;
    return x / (((x.square() * T(0.044715) + 1) * x * T(-1.5957691216057308)).exp() + 1);
  }
  template <class T>
  static bool is_odd(T x, T /*result*/) {
    return !(magnitude(x) < (sizeof(T) == 4 ? 9 : 20));
  }
  static double exact(double x, double /*y*/) {
    if (x > 20) return x;
    return x < -30 ? 0 : x * Sigmoid::exact(1.5957691216057308 * x * (1 + 0.044715 * x * x), 0);
  }
};

struct Log {
  static auto fast(const auto& x, const auto& /*y*/) { return x.log(); }
  static bool is_odd(auto x, auto /*result*/) { return !is_normal(x); }
  static double exact(double x, double /*y*/) { return __builtin_log(x); }
};

struct Tanh {
  static auto fast(const auto& x, const auto& /*y*/) { return x.tanh().min(1).max(-1); }
  static bool is_odd(auto x, auto /*result*/) { return !(magnitude(x) < 7); }
  static double exact(double x, double /*y*/) { return __builtin_tanh(x); }
};

struct Erf {
  static auto fast(const auto& x, const auto& /*y*/) { return x.erf().min(1).max(-1); }
  static bool is_odd(auto x, auto /*result*/) {
    return !(magnitude(x) < 3.5F) | (magnitude(x) < 1e-30F);
  }
  static double exact(double x, double /*y*/) { return __builtin_erf(x); }
};

struct Sin {
  static auto fast(const auto& x, const auto& /*y*/) { return x.sin(); }
  static bool is_odd(auto x, auto /*result*/) { return !(magnitude(x) < 20'000); }
  static double exact(double x, double /*y*/) { return __builtin_sin(x); }
};

struct Cos {
  static auto fast(const auto& x, const auto& /*y*/) { return x.cos(); }
  static bool is_odd(auto x, auto result) { return Sin::is_odd(x, result); }
  static double exact(double x, double /*y*/) { return __builtin_cos(x); }
};

struct Pow {
  static auto fast(const auto& x, const auto& y) { return x.pow(y); }
  static bool is_odd(auto x, auto result) {
    return !is_normal(x) | !(magnitude(result) > 1e-30F) | !(magnitude(result) < 1e30F);
  }
  static double exact(double x, double y) { return __builtin_pow(x, y); }
};

/// Eigen has no vectors for these in double precision.
template <class Function, class T>
constexpr Step kFloatsOnly = [] {
  if constexpr (std::is_same_v<T, float>) {
    return in_batches<Function, float>;
  } else {
    return step_of<double>([](double x) { return Function::exact(x, 0); });
  }
}();

template <class T>
Step function(Op op) {
  switch (op) {
    case Op::kAbs:
      return step_of<T>([](T x) -> T { return __builtin_fabs(x); });
    case Op::kFloor:
      return step_of<T>([](T x) -> T { return __builtin_floor(x); });
    case Op::kSqrt:
      return step_of<T>([](T x) -> T { return __builtin_sqrt(x); });
    case Op::kExp:
      return in_batches<Exp, T>;
    case Op::kSigmoid:
      return in_batches<Sigmoid, T>;
    case Op::kGelu:
      return in_batches<Gelu, T>;
    case Op::kLog:
      return in_batches<Log, T>;
    case Op::kTanh:
      return kFloatsOnly<Tanh, T>;
    case Op::kErf:
      return kFloatsOnly<Erf, T>;
    case Op::kSin:
      return kFloatsOnly<Sin, T>;
    case Op::kCos:
      return kFloatsOnly<Cos, T>;
    default:
      break;
  }
  if constexpr (std::is_same_v<T, float>) {
    return in_batches<Pow, float>;
  } else {
    return step_of<T, T>([](T x, T y) { return Pow::exact(x, y); });
  }
}

}  // namespace

Step FERRY_BUILT(_function)(Op op, Type type) {
  return type == Type::kFloat ? function<float>(op) : function<double>(op);
}

}  // namespace ferry::ops::cpu
