// Matrix products on the host.
#include <algorithm>
#include <cmath>

#include "ferry/ops/detail/operands.h"
#include "ferry/ops/host/cpu.h"

namespace ferry::ops::cpu {
namespace {

template <class T>
struct Product {
  /// c += the part of the product that has rows from i, columns from j and terms from p.
  void add(std::int64_t i, std::int64_t rows, std::int64_t j, std::int64_t columns, std::int64_t p,
           std::int64_t terms, T* into) const {
    const Matrix<const T> left = options.transpose_a ? Matrix<const T>{a + p * m + i, m, true}
                                                     : Matrix<const T>{a + i * k + p, k, false};
    const Matrix<const T> right = options.transpose_b ? Matrix<const T>{b + j * k + p, k, true}
                                                      : Matrix<const T>{b + p * n + j, n, false};
    if (rows > 0 && columns > 0 && terms > 0 && options.alpha != 0)
      kernels<T>().multiply(rows, columns, terms, options.alpha, left, right,
                            {into + i * n + j, n, false});
  }

  void scale(std::int64_t i, std::int64_t rows, std::int64_t j, std::int64_t columns) const {
    const auto beta = static_cast<T>(options.beta);
    for (T* row = c + i * n + j; beta != 1 && rows-- > 0; row += n) {
      beta == 0 ? std::fill_n(row, columns, T())
                : std::transform(row, row + columns, row, [&](T value) { return value * beta; });
    }
  }

  /// One row: each thread streams its own rows of b.
  void run_by_terms(std::int64_t threads) const {
    std::vector<T> partials(threads * n);
    share(k, threads, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
      add(0, 1, 0, n, begin, end - begin, &partials[part * n]);
    });
    scale(0, 1, 0, n);
    for (std::int64_t part = 0; part < threads; ++part)
      kernels<T>().step('+', n, c, &partials[part * n], nullptr);
  }

  /// Blocks of c that are as square as can be, since each thread packs its own operands.
  void run(std::int64_t threads) const {
    if (m == 1 && !options.transpose_b && threads > 1) return run_by_terms(threads);
    std::int64_t down = 1;
    for (std::int64_t parts = 2; parts <= threads; ++parts) {
      if (threads % parts == 0 && m / parts + n * parts / threads <= m / down + n * down / threads)
        down = parts;
    }
    const std::int64_t across = threads / down;
    share(threads, threads, [&](std::int64_t part, std::int64_t, std::int64_t) {
      const std::int64_t i = m * (part / across) / down;
      const std::int64_t j = n * (part % across) / across;
      const std::int64_t rows = m * (part / across + 1) / down - i;
      const std::int64_t columns = n * (part % across + 1) / across - j;
      scale(i, rows, j, columns);
      add(i, rows, j, columns, 0, k, c);
    });
  }

  void run_batch(std::int64_t batch) const {
    const std::int64_t threads =
        threads_for(static_cast<double>(batch) * m * n * k / std::min<std::int64_t>(m, 8));
    const bool whole_products = batch >= threads;
    share(batch, whole_products ? threads : 1,
          [&](std::int64_t, std::int64_t begin, std::int64_t end) {
            for (std::int64_t i = begin; i < end; ++i)
              Product{a + i * m * k, b + i * k * n, c + i * m * n, options, m, n, k}.run(
                  whole_products ? 1 : threads);
          });
  }

  const T* a;
  const T* b;
  T* c;
  GemmOptions options;
  std::int64_t m, n, k;
};

template <class Stored>
void multiply(const Stream& stream, const Gemm& op) {
  const auto accesses = detail::acquire_operands(stream, op);
  const Product<Stored> stored{as<Stored>(accesses[0]),
                               as<Stored>(accesses[1]),
                               as<Stored>(accesses[2]),
                               op.options,
                               op.m,
                               op.n,
                               op.k};
  stream.enqueue([stored, batch = op.batch] {
    if constexpr (std::is_floating_point_v<Stored>) {
      stored.run_batch(batch);
    } else {
      const std::vector<float> a(stored.a, stored.a + batch * stored.m * stored.k);
      const std::vector<float> b(stored.b, stored.b + batch * stored.k * stored.n);
      std::vector<float> c(stored.c, stored.c + batch * stored.m * stored.n);
      Product<float>{a.data(), b.data(), c.data(), stored.options, stored.m, stored.n, stored.k}
          .run_batch(batch);
      std::ranges::transform(c, stored.c, [](float value) { return Stored(value); });
    }
  });
}

[[gnu::constructor(102)]] void add_implementations() {
  implement_on_host<Gemm>([](const Gemm& op) { return op.c.dtype(); },
                          []<class T>(T, const Stream& stream, const Gemm& op) {
                            if (op.c.dtype() == DType::kFloat16) return multiply<Half>(stream, op);
                            if (op.c.dtype() == DType::kBFloat16)
                              return multiply<BFloat16>(stream, op);
                            multiply<T>(stream, op);
                          });
}

}  // namespace
}  // namespace ferry::ops::cpu
