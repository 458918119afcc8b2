// Matrix products on the host.
#include <algorithm>
#include <cmath>

#include "ferry/ops/detail/operands.h"
#include "ferry/ops/host/cpu.h"

namespace ferry::ops::cpu {
namespace {

/// A batch of matrices with contiguous rows.
template <class T>
struct Matrices {
  T* row(std::int64_t matrix, std::int64_t i) const {
    return data + matrix * steps.matrix + i * steps.row;
  }
  Matrices only(std::int64_t matrix) const { return {row(matrix, 0), steps}; }
  /// The first matrix or its transpose, from element (i, j) of that on.
  Matrix<const T> from(std::int64_t i, std::int64_t j, bool transposed) const {
    return {transposed ? row(0, j) + i : row(0, i) + j, steps.row, transposed};
  }

  T* data;
  detail::Steps steps;
};

template <class T>
struct Product {
  /// c += the part of the product that has rows from i, columns from j and terms from p.
  void add(std::int64_t i, std::int64_t rows, std::int64_t j, std::int64_t columns, std::int64_t p,
           std::int64_t terms, T* into) const {
    if (rows == 0 || columns == 0 || terms == 0 || options.alpha == 0) return;
    kernels<T>().multiply(rows, columns, terms, options.alpha, a.from(i, p, options.transpose_a),
                          b.from(p, j, options.transpose_b),
                          {into + i * c.steps.row + j, c.steps.row, false});
  }

  void scale(std::int64_t i, std::int64_t rows, std::int64_t j, std::int64_t columns) const {
    const auto beta = static_cast<T>(options.beta);
    for (; beta != 1 && rows-- > 0; ++i) {
      T* const row = c.row(0, i) + j;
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
      std::transform(c.data, c.data + n, &partials[part * n], c.data, std::plus());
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
      add(i, rows, j, columns, 0, k, c.data);
    });
  }

  void run_batch(std::int64_t batch) const {
    const std::int64_t threads =
        threads_for(static_cast<double>(batch) * m * n * k / std::min<std::int64_t>(m, 8));
    const bool whole_products = batch >= threads;
    share(batch, whole_products ? threads : 1,
          [&](std::int64_t, std::int64_t begin, std::int64_t end) {
            for (std::int64_t i = begin; i < end; ++i)
              Product{a.only(i), b.only(i), c.only(i), options, m, n, k}.run(
                  whole_products ? 1 : threads);
          });
  }

  Matrices<T> a, b, c;
  GemmOptions options;
  std::int64_t m, n, k;
};

/// A dense float32 copy of 16-bit matrices.
template <class Stored>
class Widened {
 public:
  Widened(const Matrices<Stored>& stored, std::int64_t batch, std::int64_t rows,
          std::int64_t columns, bool transposed)
      : stored_(stored),
        rows_(transposed ? columns : rows),
        columns_(transposed ? rows : columns),
        values_(batch * rows * columns) {
    each_row([&](const Stored* narrow, float* wide) { std::copy_n(narrow, columns_, wide); });
  }

  Matrices<float> matrices() { return {values_.data(), {columns_, rows_ * columns_}}; }
  void store() {
    each_row([&](Stored* narrow, const float* wide) {
      std::transform(wide, wide + columns_, narrow, [](float value) { return Stored(value); });
    });
  }

 private:
  template <class Action>
  void each_row(Action action) {
    for (std::int64_t i = 0; i * columns_ < std::ssize(values_); ++i)
      action(stored_.row(i / rows_, i % rows_), &values_[i * columns_]);
  }

  Matrices<Stored> stored_;
  std::int64_t rows_, columns_;
  std::vector<float> values_;
};

template <class Stored, class Operation>
void multiply(const Stream& stream, const Operation& op) {
  const detail::Operands operands(stream, op);
  const auto matrices = [&](std::size_t i) {
    return Matrices<Stored>{as<Stored>(operands.accesses[i]), operands.steps[i]};
  };
  const Product<Stored> stored{matrices(0), matrices(1), matrices(2), op.options, op.m, op.n, op.k};
  stream.enqueue([stored, batch = op.batch] {
    if constexpr (std::is_floating_point_v<Stored>) {
      stored.run_batch(batch);
    } else {
      const GemmOptions& options = stored.options;
      Widened a(stored.a, batch, stored.m, stored.k, options.transpose_a);
      Widened b(stored.b, batch, stored.k, stored.n, options.transpose_b);
      Widened c(stored.c, batch, stored.m, stored.n, false);
      Product<float>{a.matrices(), b.matrices(), c.matrices(), options,
                     stored.m,     stored.n,     stored.k}
          .run_batch(batch);
      c.store();
    }
  });
}

template <class Operation>
void add_product() {
  implement_on_host<Operation, detail::Floats>(
      [](const Operation& op) { return op.c.dtype(); },
      []<class T>(T, const Stream& stream, const Operation& op) { multiply<T>(stream, op); });
}

[[gnu::constructor(102)]] void add_implementations() {
  add_product<Gemm>();
  add_product<StridedGemm>();
}

}  // namespace
}  // namespace ferry::ops::cpu
