// The host's inner loops, built once for each instruction set.
//
// Nothing here or in kernels.cc may emit a shared inline function: the linker could hand the
// AVX-512 copy to everyone. Each build renames Eigen for that reason, and symbols_test.sh checks
// the result.
#pragma once

#include <cstdint>

namespace ferry::ops::cpu {

/// Row-major, `stride` elements from row to row.
template <class T>
struct Matrix {
  T* data;
  std::int64_t stride;
  bool transposed;
};

template <class T>
struct Kernels {
  /// c += alpha op(a) op(b)
  void (*multiply)(std::int64_t m, std::int64_t n, std::int64_t k, T alpha, Matrix<const T> a,
                   Matrix<const T> b, Matrix<T> c);
  void (*softmax)(std::int64_t count, T* x);
};

struct Build {
  Kernels<float> floats;
  Kernels<double> doubles;
};

// NOLINTBEGIN(bugprone-dynamic-static-initializers): they are constant
extern const Build baseline;
extern const Build avx2;
extern const Build avx512;
// NOLINTEND(bugprone-dynamic-static-initializers)

}  // namespace ferry::ops::cpu
