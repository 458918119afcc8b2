// Work along an axis, rotary positions and band products, against double precision.
#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using std::int64_t;

class Indexing : public Drawn {
 protected:
  DType any_type() {
    return between(0, 2) == 0 ? one_of({DType::kInt8, DType::kInt32, DType::kInt64}) : any_float();
  }
  DType any_index() { return one_of({DType::kInt32, DType::kInt64}); }
  static Extents with(Extents extents, std::size_t axis, int64_t value) {
    extents[axis] = value;
    return extents;
  }
  static std::size_t place_of(const Extents& index, const Extents& shape) {
    int64_t place = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      place = place * shape[axis] + index[axis];
    return place;
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Indexing);

TEST_P(Indexing, GatherAndScatterAdd) {
  draw([&] {
    const Extents shape = extents(between(1, 3));
    const auto axis = static_cast<int>(between(0, std::ssize(shape) - 1));
    const Extents taken = with(shape, axis, between(1, 2 * shape[axis]));
    const bool has_one_axis = between(0, 1) == 0;
    const DType dtype = any_type();
    const Array x = array(dtype, shape);
    const Array indices = array(any_index(), has_one_axis ? Extents{taken[axis]} : taken, -1,
                                static_cast<double>(shape[axis]));
    const auto index_at = [&](const Extents& i) {
      return static_cast<int64_t>(indices.at(has_one_axis ? Extents{i[axis]} : i));
    };
    const auto is_inside = [&](const Extents& i) {
      return index_at(i) >= 0 && index_at(i) < shape[axis];
    };

    const AnyView out = output(dtype, taken);
    ops::assign(s, out, ops::gather(x.view, axis, indices.view));
    EXPECT_TRUE(matches(out,
                        tabulate(taken,
                                 [&](const Extents& i) {
                                   return is_inside(i) ? x.at(with(i, axis, index_at(i)))
                                          : ops::detail::Floats::has(dtype) ? NAN
                                                                            : 0;
                                 }),
                        0));

    const Array values = array(dtype, taken);
    ops::scatter_add(s, values.view, axis - static_cast<int>(shape.size()), indices.view, x.view);
    Values sums = x.values;
    for_each_index(taken, [&](const Extents& i) {
      if (is_inside(i)) sums[place_of(with(i, axis, index_at(i)), shape)] += values.at(i);
    });
    EXPECT_TRUE(matches(x.view, sums, 4));
  });
}

TEST_P(Indexing, SixteenBitScattersSumInFloat32) {
  // Into fewer rows than there are values and into more, in each of CUDA's three ways.
  for (const auto& [rows, count] :
       {std::pair<int64_t, int64_t>{3, 3000}, {4000, 3000}, {3, 30}, {3, 70}, {90, 70}}) {
    const int64_t width = !is_gpu() ? 5 : count > 100 ? 401 : 2101;
    const Array out = array(DType::kBFloat16, {rows, width}),
                values = array(DType::kBFloat16, {count, width}, 0, 1),
                indices = array(DType::kInt32, {count}, -1, 3);
    Values sums = out.values;
    for (int64_t i = 0; i < count * width; ++i) {
      const auto row = static_cast<int64_t>(indices.values[i / width]);
      if (row >= 0 && row < rows) sums[row * width + i % width] += values.values[i];
    }
    ops::scatter_add(s, values.view, 0, indices.view, out.view);
    EXPECT_TRUE(matches(out.view, sums, 1000));
  }
}

TEST_P(Indexing, CumulativeSums) {
  draw([&] {
    const Extents shape = extents(between(1, 3));
    const auto axis = static_cast<int>(between(0, std::ssize(shape) - 1));
    const bool counts = between(0, 3) == 0;
    const Array x = counts ? array(DType::kBool, shape, 0, 1) : array(any_float(), shape);
    const AnyView out = counts               ? output(any_index(), shape)
                        : between(0, 2) == 0 ? x.view
                                             : output(x.view.dtype(), shape);
    ops::cumulative_sum(s, x.view, axis, out);
    std::vector<long double> sums(x.values.begin(), x.values.end());
    for_each_index(shape, [&](const Extents& i) {
      if (i[axis] > 0)
        sums[place_of(i, shape)] += sums[place_of(with(i, axis, i[axis] - 1), shape)];
    });
    EXPECT_TRUE(matches(out, Values(sums.begin(), sums.end()), 2 * std::sqrt(shape[axis]))) << axis;
  });
}

TEST_P(Indexing, ALongCumulativeSumKeepsItsDigits) {
  const SharedTensor<float> x({2'000'001});
  ops::assign(s, x, 0.1);
  ops::cumulative_sum(s, x, 0, x);
  EXPECT_TRUE(matches(
      x,
      tabulate({2'000'001}, [](const Extents& i) { return 0.1 * static_cast<double>(i[0] + 1); }),
      0));
}

TEST_P(Indexing, Concatenate) {
  draw([&] {
    Extents shape = extents(between(1, 3), 2e4);
    const auto axis = static_cast<int>(between(0, std::ssize(shape) - 1));
    const DType dtype = any_type();
    std::vector<Array> parts;
    std::vector<AnyView> views;
    std::vector<std::pair<std::size_t, int64_t>> sources;
    const DType other = between(0, 2) == 0 ? DType::kInt16 : dtype;
    for (int64_t count = between(1, one_of({3, 20})); count > 0; --count) {
      const int64_t extent = between(0, shape[axis]);
      for (int64_t i = 0; i < extent; ++i) sources.emplace_back(parts.size(), i);
      parts.push_back(array(one_of({dtype, dtype, other}), with(shape, axis, extent)));
      views.push_back(parts.back().view);
    }
    shape[axis] = std::ssize(sources);
    const AnyView out = output(dtype, shape);
    ops::concatenate(s, views, axis, out);
    EXPECT_TRUE(matches(out,
                        tabulate(shape,
                                 [&](const Extents& i) {
                                   return parts[sources[i[axis]].first].at(
                                       with(i, axis, sources[i[axis]].second));
                                 }),
                        0));
  });
}

TEST_P(Indexing, DensePartsMayStartAnywhere) {
  for (const int64_t rows : {1, 3, 900}) {
    for (const int64_t first : {0, 1}) {
      const int64_t width = 90'000 / rows / 8 * 8;
      const Values values = array(DType::kBFloat16, {rows * width + 1}).values;
      const AnyTensor all = dense_of(DType::kBFloat16, {values.size()}, values),
                      out(DType::kBFloat16, {rows, 2 * width});
      all.prefetch(s);
      const AnyTensor part = all.slice(first, first + rows * width).reshaped({rows, width});
      ops::concatenate(s, {part, part}, 1, out);
      EXPECT_TRUE(matches(
          out,
          tabulate({rows, 2 * width},
                   [&](const Extents& i) { return values[first + i[0] * width + i[1] % width]; }),
          0));
    }
  }
}

TEST_P(Indexing, Pad) {
  const auto check = [&](const Extents& shape) {
    const Array x = array(any_type(), shape);
    Extents before, padded;
    for (const int64_t extent : shape) {
      before.push_back(between(0, 2));
      padded.push_back(before.back() + extent + between(0, 2));
    }
    const AnyView out = output(x.view.dtype(), padded);
    ops::pad(s, x.view, before, out, -7);
    EXPECT_TRUE(matches(out,
                        tabulate(padded,
                                 [&](Extents i) {
                                   for (std::size_t axis = 0; axis < i.size(); ++axis) {
                                     i[axis] -= before[axis];
                                     if (i[axis] < 0 || i[axis] >= shape[axis]) return -7.0;
                                   }
                                   return x.at(i);
                                 }),
                        0));
  };
  draw([&] { check(extents(between(0, 3), 2e4)); });
  check({1030, 1020});
}

TEST_P(Indexing, PartsMayLieInTheOutput) {
  const auto x = tensor_of<int>({1, 2, 3, 4});
  ops::concatenate(s, {x.slice(2, 4), x.slice(0, 2)}, 0, x);
  EXPECT_EQ(contents(x), (Ints{3, 4, 1, 2}));
  ops::pad(s, x.slice(0, 2), {1}, x);
  EXPECT_EQ(contents(x), (Ints{0, 3, 4, 0}));
  ops::scatter_add(s, x, 0, x, x);
  EXPECT_EQ(contents(x), (Ints{0, 3, 4, 3}));
}

TEST_P(Indexing, BadArgumentsAreNamedAndChangeNothing) {
  const auto x = tensor_of<float>({1, 2, 3, 4}).reshaped({2, 2});
  const auto ids = tensor_of<int>({0, 1, 0});
  EXPECT_FERRY_ERROR(ops::gather(x, 2, ids), kInvalidShape, "gather: [2, 2] has no axis 2");
  EXPECT_FERRY_ERROR(ops::gather(x, 0, x), kInvalidArgument, "int32 or int64, and got float32");
  EXPECT_FERRY_ERROR(ops::scatter_add(s, x, 0, ids, x), kInvalidShape, "got [2, 2], [3], [2, 2]");
  EXPECT_FERRY_ERROR(ops::cumulative_sum(s, ids, 0, x), kInvalidShape, "equal shapes");
  EXPECT_FERRY_ERROR(ops::concatenate(s, {x, x}, 1, x), kInvalidShape,
                     "have 4 indices along axis 1");
  EXPECT_FERRY_ERROR(ops::concatenate(s, {x.slice(1, 2), SharedTensor<float>({1, 2})}, 0, x),
                     kUninitialized, "");
  EXPECT_FERRY_ERROR(ops::pad(s, x, {0, 1}, x), kInvalidShape,
                     "{0, 1}), and an output with room for x");
  EXPECT_FERRY_ERROR(ops::rotary(s, x, ids, x), kInvalidShape, "with [3]");
  EXPECT_FERRY_ERROR(ops::gbmv(s, x, 2, x.reshaped({4}).slice(0, 2), x.reshaped({4}).slice(2, 4)),
                     kInvalidShape, "its count below (it is 2)");
  EXPECT_EQ(contents(x), (std::vector<float>{1, 2, 3, 4}));
}

TEST_P(Indexing, Rotary) {
  const bool has_doubles =
      device.hardware().backend != "opencl" || opencl::Context(device).has_doubles();
  draw([&] {
    Extents shape = extents(3);
    shape[2] = std::min<int64_t>(2 * shape[2], 256);
    const int64_t pairs = shape[2] / 2;
    const ops::RotaryOptions options{one_of({1e4, 5e5}), between(0, 1) == 0};
    const Array x = array(any_float(), shape),
                positions = array(any_index(), {shape[0], 1}, 0, has_doubles ? 1e5 : 3);
    const AnyView y = between(0, 1) == 0 ? x.view : output(x.view.dtype(), shape);
    ops::rotary(s, x.view, positions.view, y, options);
    EXPECT_TRUE(matches(
        y,
        tabulate(
            shape,
            [&](const Extents& i) {
              const int64_t pair = options.interleaved ? i[2] / 2 : i[2] % pairs;
              const bool is_second = options.interleaved ? i[2] % 2 == 1 : i[2] >= pairs;
              const double other =
                  x.at({i[0], i[1], options.interleaved ? i[2] ^ 1 : (i[2] + pairs) % shape[2]});
              const double angle =
                  positions.at({i[0], 0}) *
                  std::pow(options.base, -static_cast<double>(pair) / static_cast<double>(pairs));
              return x.at(i) * std::cos(angle) + (is_second ? other : -other) * std::sin(angle);
            }),
        y.dtype() == DType::kFloat64 ? 1e4 : 2));
  });
}

TEST_P(Indexing, BandProducts) {
  draw([&] {
    const int64_t m = between(1, 300), n = between(1, 300), below = between(0, 9),
                  width = below + between(1, 40);
    const ops::GemmOptions options{.transpose_a = between(0, 1) == 0,
                                   .alpha = one_of({0.0, 1.0, -0.5}),
                                   .beta = one_of({0.0, 2.0})};
    const DType dtype = any_float();
    const Array band = array(dtype, {m, width}, tabulate({m, width}, [&](const Extents& i) {
                               const int64_t j = i[0] + i[1] - below;
                               return j < 0 || j >= n ? NAN : real(-1, 1);
                             }));
    const int64_t size = options.transpose_a ? n : m;
    const Array x = array(dtype, {m + n - size});
    const Array y =
        options.beta == 0 ? array(dtype, {size}, Values(size, NAN)) : array(dtype, {size});
    ops::gbmv(s, band.view, below, x.view, y.view, options);
    Values expected =
        each([&](double old) { return options.beta == 0 ? 0 : options.beta * old; }, y.values);
    for_each_index({m, width}, [&](const Extents& i) {
      const int64_t j = i[0] + i[1] - below;
      if (j >= 0 && j < n)
        expected[options.transpose_a ? j : i[0]] +=
            options.alpha * band.at(i) * x.values[options.transpose_a ? i[0] : j];
    });
    EXPECT_TRUE(matches(y.view, expected, 4));
  });
}

}  // namespace
}  // namespace ferry::testing
