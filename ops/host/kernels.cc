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

template <class T>
void softmax(std::int64_t count, T* values) {
  Values<T> x(values, count);
  x -= x.template maxCoeff<Eigen::PropagateNaN>();
  exponentiate(count, values);
  x /= x.sum();
}

template <class T>
constexpr Kernels<T> kKernels{multiply<T>, softmax<T>};

}  // namespace

const Build FERRY_BUILD{kKernels<float>, kKernels<double>};

}  // namespace ferry::ops::cpu
