#include "ferry/ops/host/products.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "ferry/ops/detail/by_tiles.h"
#include "ferry/ops/detail/operands.h"
#include "ferry/ops/host/cpu.h"
#include "ferry/ops/host/matrix_unit.h"

namespace ferry::ops::cpu {
namespace {

using std::int64_t;

/// The side of a part of b that stays in the second-level cache once it is widened or packed.
constexpr int64_t kPanel = 384;
/// The columns of a few rows of c that stay in the cache while all their terms are added.
constexpr int64_t kStrip = 4096;

struct Range {
  int64_t first, count;

  /// Calls `action(part)` for parts of at most `most`.
  template <class Action>
  void in_parts(int64_t most, Action action) const {
    for (int64_t done = 0; done < count; done += std::min(most, count - done))
      action(Range{first + done, std::min(most, count - done)});
  }
};

/// A batch of matrices with contiguous rows, or of their transposes.
struct Matrices {
  /// Element (i, j) of the first.
  std::byte* at(int64_t i, int64_t j) const {
    return data + (transposed ? j * steps.row + i : i * steps.row + j) * size_of(stored);
  }
  Matrices only(int64_t matrix) const {
    return {data + matrix * steps.matrix * size_of(stored), steps, stored, transposed};
  }
  Factor from(int64_t i, int64_t j) const { return {at(i, j), steps.row, stored, transposed}; }
  bool is_narrow() const { return size_of(stored) == 2; }

  /// A block of the first as `T`: where it lies, or if it has 16 bits, widened into `room`.
  template <class T>
  Matrix<const T> block(int64_t i, int64_t rows, int64_t j, int64_t columns,
                        std::vector<T>& room) const {
    if (!is_narrow()) return {reinterpret_cast<const T*>(at(i, j)), steps.row, transposed};
    if (transposed) std::swap(rows, columns);
    room.resize(std::max<std::size_t>(room.size(), rows * columns));
    loops().moves(stored).load(at(i, j), {rows, columns, steps.row, 1}, room.data());
    return {room.data(), columns, transposed};
  }

  /// Copies a block of the first into `to` as floats, one row after another.
  void load(Range rows, Range columns, float* to) const {
    const Block block{rows.count, columns.count, transposed ? 1 : steps.row,
                      transposed ? steps.row : 1};
    loops().moves(stored).load(at(rows.first, columns.first), block, to);
  }

  std::byte* data;
  detail::Steps steps;
  Stored stored;
  bool transposed;
};

template <class T>
void add_row(const T* terms, int64_t count, T* sums) {
#pragma omp simd
  for (int64_t j = 0; j < count; ++j) sums[j] += terms[j];
}

/// `T` is what it computes in.
template <class T>
struct Product {
  /// `into` += the part of the product that has these rows, columns and terms.
  void add(Range rows, Range columns, Range terms, Matrix<T> into) const {
    if (options.alpha == 0) return;
    if constexpr (std::is_same_v<T, float>) {
      if (has_short_dots(rows, columns, terms)) return add_short_dots(rows, columns, terms, into);
      if (suits_amx(rows, columns, terms)) return add_on_amx(rows, columns, terms, into);
      const bool has_long_dots = b.transposed && !a.transposed && terms.count >= 64;
      if ((rows.count <= 4 &&
           (b.is_narrow() || (rows.count > 1 && !b.transposed && columns.count >= 64))) ||
          (has_long_dots && rows.count > 1 && std::min(rows.count, columns.count) <= 4)) {
        return rows.in_parts(4, [&](Range i) {
          add_few_rows(i, columns, terms,
                       {into.data + (i.first - rows.first) * into.stride, into.stride, false});
        });
      }
    }
    const int64_t panel = a.is_narrow() || b.is_narrow() ? kPanel : INT64_MAX;
    std::vector<T> left, right;
    columns.in_parts(panel, [&](Range j) {
      terms.in_parts(panel, [&](Range p) {
        const Matrix<const T> weights = b.block(p.first, p.count, j.first, j.count, right);
        rows.in_parts(a.is_narrow() ? 4 * panel : INT64_MAX, [&](Range i) {
          T* const corner =
              into.data + (i.first - rows.first) * into.stride + (j.first - columns.first);
          kernels<T>().multiply(i.count, j.count, p.count, options.alpha,
                                a.block(i.first, i.count, p.first, p.count, left), weights,
                                {corner, into.stride, false});
        });
      });
    });
  }

  bool has_short_dots(Range rows, Range columns, Range terms) const {
    return b.is_narrow() && b.transposed && rows.count <= 4 && columns.count >= 64 &&
           terms.count < 16;
  }

  /// A dot product of a few terms cannot fill a vector. So this turns each panel of b, and then
  /// the vectors run along the rows of c.
  void add_short_dots(Range rows, Range columns, Range terms, Matrix<float> into) const {
    std::vector<float> x(rows.count * terms.count), turned(terms.count * kPanel);
    a.load(rows, terms, x.data());
    const RowProduct multiply = loops().row_product(Stored::kFloat32);
    columns.in_parts(kPanel, [&](Range j) {
      b.load(terms, j, turned.data());
      for (int64_t i = 0; i < rows.count; ++i) {
        multiply(j.count, terms.count, static_cast<float>(options.alpha),
                 x.data() + i * terms.count, turned.data(), j.count, false,
                 into.data + i * into.stride + (j.first - columns.first));
      }
    });
  }

  bool suits_amx(Range rows, Range columns, Range terms) const {
    return b.stored == Stored::kBFloat16 && (a.stored == b.stored || may_round_a) &&
           (rows.count > 4 || (rows.count > 1 && terms.count <= 128)) && columns.count > 4 &&
           has_amx();
  }

  void add_on_amx([[maybe_unused]] Range rows, [[maybe_unused]] Range columns,
                  [[maybe_unused]] Range terms, [[maybe_unused]] Matrix<float> into) const {
#ifdef __x86_64__
    // 32 rows of a should stay in the first-level cache.
    constexpr int64_t kTerms = 512;
    const auto room = std::make_unique_for_overwrite<AmxTile[]>(
        amx_tiles(std::min(columns.count, kPanel), std::min(terms.count, kTerms)));
    columns.in_parts(kPanel, [&](Range j) {
      terms.in_parts(kTerms, [&](Range p) {
        amx_product(rows.count, j.count, p.count, static_cast<float>(options.alpha),
                    a.from(rows.first, p.first), b.from(p.first, j.first),
                    {into.data + (j.first - columns.first), into.stride, false}, room.get());
      });
    });
#endif
  }

  /// One factor is used so few times that to pack or widen it would cost more than the product.
  void add_few_rows(Range rows, Range columns, Range terms, Matrix<float> into) const {
    const bool is_ready = !a.is_narrow() && !a.transposed;
    std::vector<float> copy(is_ready ? 0 : rows.count * terms.count);
    if (!is_ready) a.load(rows, terms, copy.data());
    const float* const x =
        is_ready ? reinterpret_cast<const float*>(a.at(rows.first, terms.first)) : copy.data();
    const int64_t pitch = is_ready ? a.steps.row : terms.count;
    const RowProduct multiply = loops().row_product(b.stored);
    // Later rows of a find these rows of b in the cache.
    (b.transposed ? columns : terms).in_parts(16, [&](Range part) {
      const Range j = b.transposed ? part : columns, p = b.transposed ? terms : part;
      for (int64_t i = 0; i < rows.count; ++i) {
        multiply(j.count, p.count, static_cast<float>(options.alpha),
                 x + i * pitch + (p.first - terms.first), b.at(p.first, j.first), b.steps.row,
                 b.transposed, into.data + i * into.stride + (j.first - columns.first));
      }
    });
  }

  /// Calls `fill(block)` to add to a block of c, which is held as `T` meanwhile and has been
  /// multiplied by beta. It has the bias too.
  template <class Fill>
  void update(Range rows, Range columns, Fill fill) const {
    if (rows.count == 0 || columns.count == 0) return;
    std::byte* const corner = c.at(rows.first, columns.first);
    const Block stored{rows.count, columns.count, c.steps.row, 1};
    const auto wide =
        c.is_narrow() ? std::make_unique_for_overwrite<T[]>(rows.count * columns.count) : nullptr;
    const Matrix<T> block = c.is_narrow()
                                ? Matrix<T>{wide.get(), columns.count, false}
                                : Matrix<T>{reinterpret_cast<T*>(corner), c.steps.row, false};
    const auto beta = static_cast<T>(options.beta);
    if (c.is_narrow() && beta != 0) loops().moves(c.stored).load(corner, stored, wide.get());
    std::vector<T> room;
    const T* const offsets =
        bias.data ? bias.block(0, 1, columns.first, columns.count, room).data : nullptr;
    for (int64_t i = 0; i < rows.count; ++i) {
      T* const row = block.data + i * block.stride;
      if (beta == 0) {
        offsets ? std::copy_n(offsets, columns.count, row) : std::fill_n(row, columns.count, T());
        continue;
      }
      if (beta != 1)
        std::transform(row, row + columns.count, row, [&](T value) { return value * beta; });
      if (offsets) add_row(offsets, columns.count, row);
    }
    fill(block);
    if (c.is_narrow()) loops().moves(c.stored).store(wide.get(), stored, corner);
  }

  /// Each thread takes some of the terms, for all of c.
  void run_by_terms(int64_t threads) const {
    const auto partials = std::make_unique_for_overwrite<T[]>(threads * m * n);
    share(k, threads, [&](int64_t part, int64_t begin, int64_t end) {
      std::fill_n(&partials[part * m * n], m * n, T());
      add({0, m}, {0, n}, {begin, end - begin}, {&partials[part * m * n], n, false});
    });
    share(m, threads_for(4.0 * threads * m * n), [&](int64_t, int64_t begin, int64_t end) {
      update({begin, end - begin}, {0, n}, [&](Matrix<T> block) {
        for (int64_t i = begin; i < end; ++i) {
          T* const row = block.data + (i - begin) * block.stride;
          for (int64_t part = 0; part < threads; ++part)
            add_row(&partials[(part * m + i) * n], n, row);
        }
      });
    });
  }

  /// Blocks of c that are as square as can be, since each thread packs its own operands.
  void run(int64_t threads) const {
    int64_t down = 1;
    for (int64_t parts = 2; parts <= threads; ++parts) {
      if (threads % parts == 0 && m / parts + n * parts / threads <= m / down + n * down / threads)
        down = parts;
    }
    // If c is small, those blocks would have each thread read too much. With one row, they would
    // cut the rows of b short.
    const int64_t more_lines = m / down + n * down / threads - (m + n) / threads;
    const double read_twice = static_cast<double>(k) * more_lines;
    if (threads > 1 && k >= 8 * threads &&
        ((m == 1 && !b.transposed) || read_twice > 8.0 * m * n + 20'000))
      return run_by_terms(threads);
    const int64_t across = threads / down;
    share(threads, threads, [&](int64_t part, int64_t, int64_t) {
      const int64_t i = m * (part / across) / down, j = n * (part % across) / across;
      const Range rows{i, m * (part / across + 1) / down - i};
      const Range columns{j, n * (part % across + 1) / across - j};
      // A block that is held as float32 meanwhile should stay in the cache too.
      const bool is_cut = c.is_narrow() && rows.count > 4;
      const int64_t widest = is_cut ? kPanel : rows.count <= 4 ? kStrip : INT64_MAX;
      columns.in_parts(widest, [&](Range some_columns) {
        rows.in_parts(is_cut ? 2 * kPanel : INT64_MAX, [&](Range some_rows) {
          update(some_rows, some_columns,
                 [&](Matrix<T> block) { add(some_rows, some_columns, {0, k}, block); });
        });
      });
    });
  }

  void run_batch(int64_t batch) const {
    const int64_t threads =
        threads_for(static_cast<double>(batch) * n * (3.0 * k + m * (4 + 0.5 * k)));
    const bool whole_products = batch >= threads;
    share(batch, whole_products ? threads : 1, [&](int64_t, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        Product{a.only(i), b.only(i), c.only(i), options, m, n, k, bias}.run(
            whole_products ? 1 : threads);
    });
  }

  Matrices a, b, c;
  GemmOptions options;
  int64_t m, n, k;
  Matrices bias = {};  // One row, if it has data.
  bool may_round_a = false;
};

template <class T, class Operation>
void multiply(const Operation& op, detail::Operands&& operands, bool has_bias) {
  const auto matrices = [&](std::size_t i, DType dtype, bool transposed) {
    return Matrices{nullptr, operands.steps()[i], detail::stored_of("gemm", dtype), transposed};
  };
  const Product<T> form{matrices(0, op.a.dtype(), op.options.transpose_a),
                        matrices(1, op.b.dtype(), op.options.transpose_b),
                        matrices(2, op.c.dtype(), false),
                        op.options,
                        op.m,
                        op.n,
                        op.k};
  operands->enqueue([form, has_bias, batch = op.batch](Data data) {
    const auto at = [&](int k) { return static_cast<std::byte*>(data[k]); };
    Product<T> product = form;
    product.a.data = at(0), product.b.data = at(1), product.c.data = at(2);
    if (has_bias) product.bias = {at(3), {}, product.c.stored, false};
    product.run_batch(batch);
  });
  operands->finish();
}

template <class Operation>
void implement_product() {
  implement_on_host<Operation, detail::Floats>(
      [](const Operation& op) { return op.c.dtype(); },
      []<class T>(T, const Stream& stream, const Operation& op) {
        multiply<std::conditional_t<sizeof(T) == 2, float, T>>(op, {stream, op}, false);
      });
}

/// With no activation, a layer is a product that starts from the bias.
bool multiply_with_bias(const Stream& stream, const Linear& layer) {
  const Gemm& op = layer.product;
  const Device device = stream.device();
  if (layer.activation != Activation::kNone || !detail::may_fuse_layers(device) ||
      !detail::may_fit(device, op.a, op.b, op.c))
    return false;
  build();  // So that a bad FERRY_CPU is the caller's error, not the stream's.
  (op.c.dtype() == DType::kFloat64 ? multiply<double, Gemm>
                                   : multiply<float, Gemm>)(op, {stream, layer}, true);
  return true;
}

[[gnu::constructor(102)]] void implement_all_products() {
  implement_product<Gemm>();
  implement_product<StridedGemm>();
  implement_product<detail::MixedGemm>();
  for (const char* backend : {"native", "sim"}) {
    implement<Linear>(backend, multiply_with_bias);
    implement<detail::HalfLinear>(backend, multiply_with_bias);
  }
}

}  // namespace

void add_product(int64_t m, int64_t n, int64_t k, double alpha, Factor a, Factor b, Matrix<float> c,
                 bool may_round_a) {
  const auto one = [](const Factor& x) {
    return Matrices{static_cast<std::byte*>(x.data), {x.stride, 0}, x.stored, x.transposed};
  };
  Product<float>{one(a), one(b), {}, {.alpha = alpha}, m, n, k, {}, may_round_a}.add({0, m}, {0, n},
                                                                                     {0, k}, c);
}

}  // namespace ferry::ops::cpu
