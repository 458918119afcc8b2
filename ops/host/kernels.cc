#include "ferry/ops/host/kernels.h"

#include <Eigen/Core>

namespace ferry::ops::cpu {
namespace {

template <class T>
using Values = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
template <class T>
using ConstValues = Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>;
template <class T, int kOrder>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, kOrder>;

/// A row times a matrix that is read once, from first byte to last.
template <class T>
void add_rows(std::int64_t n, std::int64_t k, T alpha, const T* x, std::int64_t x_step,
              Matrix<const T> b, T* out) {
  Values<T> sum(out, n);
  const auto term = [&](std::int64_t i) {
    return ConstValues<T>(b.data + i * b.stride, n) * (alpha * x[i * x_step]);
  };
  std::int64_t i = 0;
  for (; i + 4 <= k; i += 4) sum += term(i) + term(i + 1) + term(i + 2) + term(i + 3);
  for (; i < k; ++i) sum += term(i);
}

template <class T>
void multiply(std::int64_t m, std::int64_t n, std::int64_t k, T alpha, Matrix<const T> a,
              Matrix<const T> b, Matrix<T> c) {
  if (m == 1 && !b.transposed)
    return add_rows(n, k, alpha, a.data, a.transposed ? a.stride : 1, b, c.data);
  using Stride = Eigen::OuterStride<>;
  Eigen::Map<Dense<T, Eigen::RowMajor>, 0, Stride> result(c.data, m, n, Stride(c.stride));
  const auto with = [](Matrix<const T> x, std::int64_t rows, std::int64_t columns, auto action) {
    if (x.transposed)
      return action(Eigen::Map<const Dense<T, Eigen::ColMajor>, 0, Stride>(x.data, rows, columns,
                                                                           Stride(x.stride)));
    action(Eigen::Map<const Dense<T, Eigen::RowMajor>, 0, Stride>(x.data, rows, columns,
                                                                  Stride(x.stride)));
  };
  with(a, m, k, [&](const auto& left) {
    with(b, k, n, [&](const auto& right) { result.noalias() += alpha * left * right; });
  });
}

// Eigen's fast exp and tanh may clamp their argument, so what lies beyond is put right afterwards.
template <class T>
void exponentiate(std::int64_t count, T* values) {
  constexpr T kLimit = sizeof(T) == 4 ? 87 : 708;
  Values<T> x(values, count);
  if (x.abs().template maxCoeff<Eigen::PropagateNaN>() < kLimit) {
    x = x.exp();
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<T>(__builtin_exp(values[i]));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel below zero.
template <class T>
void gelu(std::int64_t count, T* values) {
  constexpr std::int64_t kPart = 256;
  T room[kPart];
  for (std::int64_t first = 0; first < count; first += kPart) {
    const std::int64_t size = count - first < kPart ? count - first : kPart;
    Values<T> x(values + first, size);
    Values<T> power(room, size);
    power = (x.square() * T(0.044715) + 1) * x * T(-1.5957691216057308);
    exponentiate(size, room);
    x = power.isInf().select(T(0), x / (power + 1));
  }
}

template <class T>
void step(char step, std::int64_t count, T* first, const T* second, const T* third) {
  Values<T> x(first, count);
  const ConstValues<T> y(second, count);
  const auto each = [&](auto function) {
    for (std::int64_t i = 0; i < count; ++i) first[i] = function(first[i], second[i]);
  };
  switch (step) {
    case '~':
      x = -x;
      break;
    case 'a':
      x = x.abs();
      break;
    case 'q':
      each([](T value, T) { return static_cast<T>(__builtin_sqrt(value)); });
      break;
    case 'e':
      exponentiate(count, first);
      break;
    case 'l':
      each([](T value, T) { return static_cast<T>(__builtin_log(value)); });
      break;
    case 'h':
      x = x.tanh();
      break;
    case 's':
      x = -x, exponentiate(count, first), x = (x + 1).inverse();
      break;
    case 'g':
      gelu(count, first);
      break;
    case '+':
      x += y;
      break;
    case '-':
      x -= y;
      break;
    case '*':
      x *= y;
      break;
    case '/':
      x /= y;
      break;
    case 'M':
      each([](T a, T b) { return a > b || __builtin_isnan(a) ? a : b; });
      break;
    case 'm':
      each([](T a, T b) { return a < b || __builtin_isnan(a) ? a : b; });
      break;
    case '<':
      each([](T a, T b) { return static_cast<T>(a < b); });
      break;
    case '=':
      each([](T a, T b) { return static_cast<T>(a == b); });
      break;
    default:
      for (std::int64_t i = 0; i < count; ++i) first[i] = first[i] != 0 ? second[i] : third[i];
  }
}

template <class T>
double sum(std::int64_t count, const T* x) {
  return ConstValues<T>(x, count).sum();
}

template <class T>
void softmax(std::int64_t count, const T* values, T* result, bool logarithm) {
  const ConstValues<T> x(values, count);
  Values<T> out(result, count);
  const T largest = x.template maxCoeff<Eigen::PropagateNaN>();
  out = x - largest;
  if (logarithm) {
    out -= static_cast<T>(__builtin_log(out.exp().sum()));
    return;
  }
  exponentiate(count, result);
  out /= out.sum();
}

template <class T>
void layer_norm(std::int64_t count, const T* values, const T* gain, const T* bias, T* result,
                T epsilon) {
  const ConstValues<T> x(values, count);
  Values<T> out(result, count);
  const T mean = x.mean();
  out = x - mean;
  const auto scale = static_cast<T>(1 / __builtin_sqrt(out.square().mean() + epsilon));
  out = out * scale * ConstValues<T>(gain, count) + ConstValues<T>(bias, count);
}

template <class T>
constexpr Kernels<T> kKernels{multiply<T>, step<T>, sum<T>, softmax<T>, layer_norm<T>};

}  // namespace

const Build FERRY_BUILD{kKernels<float>, kKernels<double>};

}  // namespace ferry::ops::cpu
