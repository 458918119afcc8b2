// Formulas, reductions and row operations against double precision, on seeded shapes and strides.
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

class Reference : public Drawn {
 protected:
  /// Some axes become 1, and some at the front go.
  Extents broadcast_from(Extents shape) {
    for (std::int64_t& extent : shape) extent = between(0, 2) == 0 ? 1 : extent;
    shape.erase(shape.begin(), shape.begin() + between(0, std::ssize(shape)) / 2);
    return shape;
  }

  /// The values that go into each element of a result of shape `kept`.
  static std::vector<Values> rows_of(const Array& x, const Extents& shape, const Extents& kept) {
    const Array numbers{AnyTensor(DType::kUInt8, Shape(kept)),
                        tabulate(kept, [n = 0](const Extents&) mutable { return n++; })};
    std::vector<Values> rows(numbers.values.size());
    for_each_index(shape, [&](const Extents& i) {
      rows[static_cast<std::size_t>(numbers.at(i))].push_back(x.at(i));
    });
    return rows;
  }

  template <class Function>
  static Values by_rows(const Array& x, std::int64_t columns, Function function) {
    Values all = x.values;
    for (std::size_t at = 0; at < all.size(); at += columns)
      function(std::span(all).subspan(at, columns), at);
    return all;
  }

  static double mean_of(std::span<const double> row) {
    return static_cast<double>(std::accumulate(row.begin(), row.end(), 0.0L)) /
           static_cast<double>(row.size());
  }
  /// Leaves the row with a mean square of 1, and returns the factor that did that.
  static double normalise(std::span<double> row, bool centres) {
    const double mean = centres ? mean_of(row) : 0;
    for (double& value : row) value -= mean;
    const double scale =
        1 /
        std::sqrt(mean_of(each([](double v) { return v * v; }, Values(row.begin(), row.end()))) +
                  1e-5);
    for (double& value : row) value *= scale;
    return scale;
  }
  static void log_softmax(std::span<double> row) {
    long double total = 0;
    for (const double value : row) total += std::exp(value);
    for (double& value : row) value -= static_cast<double>(std::log(total));
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Reference);

TEST_P(Reference, Formulas) {
  draw([&] {
    const Extents shape = extents(between(0, 4));
    const DType dtype = any_float();
    const Array a = array(dtype, shape), b = array(any_float(), broadcast_from(shape)),
                c = array(one_of({DType::kInt8, DType::kInt64, DType::kUInt16, DType::kBool}),
                          broadcast_from(shape), 0, 3);
    const AnyView out = between(0, 3) == 0 ? a.view : output(dtype, shape);
    ops::assign(s, out,
                tanh(a.view * b.view + c.view) + select(ops::greater_equal(a.view, b.view),
                                                        ops::sin(a.view), ops::column() / 4096));
    EXPECT_TRUE(matches(out,
                        tabulate(shape,
                                 [&](const Extents& i) {
                                   const double column =
                                       i.empty() ? 0 : static_cast<double>(i.back());
                                   return std::tanh(a.at(i) * b.at(i) + c.at(i)) +
                                          (a.at(i) >= b.at(i) ? std::sin(a.at(i)) : column / 4096);
                                 }),
                        1, b.view.dtype()));
  });
}

TEST_P(Reference, SumsAndMeans) {
  draw([&] {
    const Extents shape = extents(between(1, 4));
    Extents kept = shape;
    for (std::int64_t& extent : kept) extent = between(0, 1) == 0 ? 1 : extent;
    const Array x = array(between(0, 3) == 0 ? DType::kInt32 : any_float(), shape);
    const bool is_mean = between(0, 1) == 0;
    const AnyView out =
        output(is_mean || x.view.dtype() != DType::kInt32 ? any_float() : DType::kInt64, kept);
    (is_mean ? ops::mean : ops::sum)(s, x.view, out);
    const std::vector<Values> rows = rows_of(x, shape, kept);
    const double count = is_mean ? 1 : static_cast<double>(rows[0].size());
    Values expected;
    expected.reserve(rows.size());
    for (const Values& row : rows)
      expected.push_back(is_mean
                             ? mean_of(row)
                             : static_cast<double>(std::accumulate(row.begin(), row.end(), 0.0L)));
    EXPECT_TRUE(matches(out, expected, std::sqrt(count))) << Shape(shape);
  });
}

TEST_P(Reference, ExtremesAndTheirPositions) {
  draw([&] {
    const Extents shape = extents(between(1, 4));
    Extents kept = shape;
    for (std::int64_t& extent : kept) extent = between(0, 1) == 0 ? 1 : extent;
    const DType dtype =
        between(0, 2) == 0 ? one_of({DType::kUInt8, DType::kInt16, DType::kUInt64}) : any_float();
    Array x = array(dtype, shape, 0, 200);
    if (ops::detail::Floats::has(dtype) && between(0, 1) == 0) {
      for (int i = 0; i < 3; ++i) x.values[between(0, std::ssize(x.values) - 1)] = NAN;
      x = array(dtype, shape, x.values);
    }
    const bool is_max = between(0, 1) == 0;
    const AnyView values = output(dtype, kept),
                  places = output(one_of({DType::kInt32, DType::kInt64}), kept);
    (is_max ? ops::max : ops::min)(s, x.view, values);
    (is_max ? ops::argmax : ops::argmin)(s, x.view, places);
    Values best, first;
    for (const Values& row : rows_of(x, shape, kept)) {
      auto found = std::ranges::find_if(row, [](double v) { return std::isnan(v); });
      if (found == row.end())
        found = is_max ? std::ranges::max_element(row) : std::ranges::min_element(row);
      best.push_back(*found);
      first.push_back(static_cast<double>(found - row.begin()));
    }
    EXPECT_TRUE(matches(values, best, 0)) << Shape(shape);
    EXPECT_TRUE(matches(places, first)) << Shape(shape);
  });
}

TEST_P(Reference, SoftmaxAndItsGradient) {
  draw([&] {
    const Extents shape = extents(between(1, 3));
    const DType dtype = any_float();
    const Array x = array(dtype, shape), dy = array(dtype, shape);
    const std::int64_t n = shape.back();
    const AnyView dx = output(dtype, shape);
    ops::softmax_gradient(s, x.view, dy.view, dx);
    EXPECT_TRUE(matches(dx,
                        by_rows(x, n,
                                [&](std::span<double> row, std::size_t at) {
                                  const auto dot = static_cast<double>(std::inner_product(
                                      row.begin(), row.end(), &dy.values[at], 0.0L));
                                  for (std::int64_t j = 0; j < n; ++j)
                                    row[j] *= dy.values[at + j] - dot;
                                }),
                        4 * std::sqrt(n)));
    const bool logarithm = between(0, 1) == 0;
    const AnyView y = between(0, 2) == 0 ? x.view : output(dtype, shape);
    (logarithm ? ops::log_softmax : ops::softmax)(s, x.view, y);
    const Values logs = by_rows(x, n, [](std::span<double> row, std::size_t) { log_softmax(row); });
    const double least = dtype == DType::kFloat16 ? 0.02 : 0;  // Below that it is subnormal.
    EXPECT_TRUE(logarithm ? matches(y, logs)
                          : matches(y, each([](double v) { return std::exp(v); }, logs), least));
  });
}

TEST_P(Reference, Norms) {
  draw([&] {
    const Extents shape = extents(between(1, 3));
    const DType dtype = any_float();
    const std::int64_t n = shape.back();
    const DType of_gain = dtype == DType::kFloat64 ? dtype : one_of({dtype, DType::kFloat32});
    const double middle = one_of({0.0, 0.0, 3000.0});
    const Array x = array(dtype, shape, middle - 2, middle + 2), gain = array(of_gain, {n}),
                bias = array(of_gain, {n});
    const bool centres = between(0, 1) == 0;
    const AnyView y = between(0, 2) == 0 ? x.view : output(dtype, shape);
    centres ? ops::layer_norm(s, x.view, gain.view, bias.view, y)
            : ops::rms_norm(s, x.view, gain.view, y);
    EXPECT_TRUE(matches(y,
                        by_rows(x, n,
                                [&](std::span<double> row, std::size_t) {
                                  normalise(row, centres);
                                  for (std::int64_t j = 0; j < n; ++j)
                                    row[j] =
                                        row[j] * gain.values[j] + (centres ? bias.values[j] : 0);
                                }),
                        dtype == DType::kFloat64 ? 1e4 : 2));
  });
}

TEST_P(Reference, LayerNormsGradient) {
  draw([&] {
    const Extents shape = extents(between(1, 3));
    const DType dtype = any_float();
    const std::int64_t n = shape.back();
    const Array x = array(dtype, shape), dy = array(dtype, shape), gain = array(dtype, {n});
    const AnyView dx = between(0, 2) == 0 ? dy.view : output(dtype, shape);
    const AnyView dgain = output(dtype, {n}), dbias = output(dtype, {n});
    ops::layer_norm_gradient(s, x.view, gain.view, dy.view, dx, dgain, dbias);
    Values gains(n), biases(n);
    double largest = 1;
    const Values expected = by_rows(x, n, [&](std::span<double> row, std::size_t at) {
      const double scale = normalise(row, true);
      largest = std::max(largest, scale);
      Values weighted(n), along(n);
      for (std::int64_t j = 0; j < n; ++j) {
        gains[j] += dy.values[at + j] * row[j];
        biases[j] += dy.values[at + j];
        weighted[j] = dy.values[at + j] * gain.values[j];
        along[j] = weighted[j] * row[j];
      }
      const double mean = mean_of(weighted), mean_along = mean_of(along);
      for (std::int64_t j = 0; j < n; ++j)
        row[j] = (weighted[j] - mean - row[j] * mean_along) * scale;
    });
    const double spread = 4 * std::sqrt(x.values.size() / n);
    EXPECT_TRUE(matches(dx, expected, 4 * largest));
    EXPECT_TRUE(matches(dgain, gains, spread));
    EXPECT_TRUE(matches(dbias, biases, spread));
  });
}

TEST_P(Reference, CrossEntropyAndEmbedding) {
  draw([&] {
    const Extents shape = extents(2);
    const DType dtype = any_float();
    const std::int64_t rows = shape[0], n = shape[1];
    const DType of_indices = one_of({DType::kInt32, DType::kInt64});
    const Array x = array(dtype, shape),
                labels = array(of_indices, {rows}, 0, static_cast<double>(n - 1));
    const AnyView loss = output(dtype, {}), dx = output(dtype, shape);
    ops::cross_entropy(s, x.view, labels.view, loss);
    ops::cross_entropy_gradient(s, x.view, labels.view, dx);
    Values losses;
    EXPECT_TRUE(
        matches(dx,
                by_rows(x, n,
                        [&](std::span<double> row, std::size_t at) {
                          log_softmax(row);
                          const auto label = static_cast<std::int64_t>(labels.values[at / n]);
                          losses.push_back(-row[label]);
                          for (std::int64_t j = 0; j < n; ++j)
                            row[j] = (std::exp(row[j]) - (j == label)) / static_cast<double>(rows);
                        }),
                0.1));
    EXPECT_TRUE(matches(loss, {mean_of(losses)}));

    const Array ids = array(of_indices, {between(1, 5), 3}, -1, static_cast<double>(rows));
    const Extents looked_up{ids.view.shape()[0], 3, n};
    const AnyView out = output(dtype, looked_up);
    ops::embedding(s, x.view, ids.view, out);
    EXPECT_TRUE(matches(out,
                        tabulate(looked_up,
                                 [&](const Extents& i) {
                                   const auto id = static_cast<std::int64_t>(ids.at({i[0], i[1]}));
                                   return id < 0 || id >= rows ? NAN : x.at({id, i[2]});
                                 }),
                        0));
  });
}

}  // namespace
}  // namespace ferry::testing
