// Convolution against plain loops, for drawn shapes, types, strides and budgets.
#include <thread>

#include "ops/test_arrays.h"

namespace ferry::testing {
namespace {

using ops::Activation;
using std::int64_t;

/// All of a convolution's results, in double precision.
struct Reference {
  Reference(const Array& x, const Array& weights, const Array& dy, const ops::ConvolutionOptions& o)
      : y(dy.values.size()),
        dx(x.values.size()),
        dweights(weights.values.size()),
        dbias(dy.view.shape()[1]) {
    const Shape &in = x.view.shape(), &w = weights.view.shape(), &out = dy.view.shape();
    const int64_t channels = in[1], height = in[2], width = in[3], inputs = w[1], down = w[2],
                  across = w[3], outputs = w[0] / o.groups;
    int64_t at = 0;
    for_each_index({out[0], out[1], out[2], out[3]}, [&](const Extents& index) {
      const double slope = dy.values[at];
      for (int64_t tap = 0; tap < inputs * down * across; ++tap) {
        const int64_t i =
            index[2] * o.stride.height - o.padding.height + tap / across % down * o.dilation.height;
        const int64_t j =
            index[3] * o.stride.width - o.padding.width + tap % across * o.dilation.width;
        if (i < 0 || i >= height || j < 0 || j >= width) continue;
        const int64_t pixel =
            ((index[0] * channels + index[1] / outputs * inputs + tap / across / down) * height +
             i) *
                width +
            j;
        const int64_t weight = index[1] * inputs * down * across + tap;
        y[at] += x.values[pixel] * weights.values[weight];
        dx[pixel] += slope * weights.values[weight];
        dweights[weight] += slope * x.values[pixel];
      }
      dbias[index[1]] += slope;
      ++at;
    });
  }

  Values y, dx, dweights, dbias;
};

class Convolution : public Drawn {
 protected:
  void TearDown() override { device.set_memory_budget(UINT64_MAX); }

  /// A third have their channels together.
  Array images(DType dtype, const Shape& shape) {
    Array made = array(dtype, {shape[0], shape[1], shape[2], shape[3]});
    if (between(0, 2) != 0) return made;
    const AnyView view =
        AnyTensor(dtype, {shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
    view.copy_from(host(), made.view);
    return {view, made.values};
  }

  /// Libraries round more often than once, and reorder the sums.
  static ::testing::AssertionResult is_near(const AnyView& view, const Values& expected,
                                            bool has_tf32 = false) {
    const double largest =
        std::abs(std::ranges::max(expected, {}, [](double x) { return std::abs(x); })) + 4;
    const DType dtype = view.dtype();
    const double scale = dtype == DType::kBFloat16              ? 4000
                         : dtype == DType::kFloat16 || has_tf32 ? 1000
                                                                : 10;
    return matches(view, expected, largest * scale);
  }

  /// `most` bounds the products of the reference.
  void check(int64_t batch, int64_t channels, double most) {
    const int64_t groups = one_of<int64_t>({1, 1, 1, 2, between(3, 40)});
    const auto width = [&] {
      return groups > 2
                 ? between(1, 4)
                 : one_of<int64_t>({between(1, channels), (between(1, channels) + 7) / 8 * 8});
    };
    const Shape filters{groups * width(), width(), one_of({1, 2, 3, 3, 5}), one_of({1, 3, 3, 4})};
    const auto pair = [&](int low, int high) {
      return between(0, 1) == 0 ? ops::Size2(low)
                                : ops::Size2(between(low, high), between(low, high));
    };
    const ops::ConvolutionOptions options{pair(1, 3), pair(0, 3), pair(1, 2), groups,
                                          between(0, 3) == 0};
    const auto side = static_cast<int64_t>(
        std::clamp(std::sqrt(most / static_cast<double>(batch * filters.size())), 1.0, 40.0));
    const Shape shape{batch, groups * filters[1],
                      (filters[2] - 1) * options.dilation.height + between(1, side),
                      (filters[3] - 1) * options.dilation.width + between(1, side)};
    const Shape result = ops::convolution_shape(shape, filters, options);
    const DType usual = any_float();
    const bool is_mixed = usual != DType::kFloat64 && between(0, 4) == 0;
    const auto type = [&] { return is_mixed ? any_narrow() : usual; };
    SCOPED_TRACE(to_string(shape) + to_string(filters) + to_string(result) + to_string(usual));

    const Array x = images(type(), shape), weights = images(type(), filters),
                dy = images(type(), result), bias = array(type(), {filters[0]}),
                residual = images(type(), result);
    const bool has_bias = between(0, 2) != 0, has_residual = between(0, 1) == 0;
    const Activation activation =
        one_of({Activation::kNone, Activation::kRelu, Activation::kRelu, Activation::kGelu});
    const AnyView y =
        has_residual && between(0, 2) == 0 ? residual.view : images(type(), result).view;
    ops::convolution(s, x.view, weights.view, has_bias ? bias.view : AnyView(), y, options,
                     {has_residual ? residual.view : AnyView(), activation});
    Reference expected(x, weights, dy, options);
    for (std::size_t i = 0; i < y.size(); ++i) {
      double& v = expected.y[i];
      v += has_bias * bias.values[i / result[3] / result[2] % result[1]] +
           has_residual * residual.values[i];
      if (activation == Activation::kRelu) v = std::max(v, 0.0);
      if (activation == Activation::kGelu)
        v *= (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2;
    }
    const bool has_tf32 =
        options.allow_tf32 && usual != DType::kFloat64 && device.hardware().backend == "cuda";
    EXPECT_TRUE(is_near(y, expected.y, has_tf32));

    // A gradient may replace what it is the gradient of.
    const AnyView dx = between(0, 3) == 0 ? x.view : images(type(), shape).view,
                  dweights = between(0, 3) == 0 ? weights.view : images(type(), filters).view,
                  dbias = output(type(), {filters[0]});
    ops::convolution_gradient(s, x.view, weights.view, dy.view, dx, dweights, dbias, options);
    EXPECT_TRUE(is_near(dx, expected.dx, has_tf32));
    EXPECT_TRUE(is_near(dweights, expected.dweights, has_tf32));
    EXPECT_TRUE(is_near(dbias, expected.dbias));
  }

  AnyView filled(const Shape& shape, double value) {
    return dense_of(DType::kFloat32, shape, Values(shape.size(), value));
  }
};
FERRY_DRAWN_ON_EVERY_DEVICE(Convolution);

TEST_P(Convolution, AgreesWithPlainLoops) {
  draw([&] { check(between(1, 3), one_of({8, 24, 80}), 3e5); });
}

TEST_P(Convolution, WorksWithinABudget) {
  if (device.is_host()) GTEST_SKIP() << "the host holds every operand anyway";
  draw([&] {
    if (between(0, 2) != 0 && device.hardware().backend == "sim") return;  // It checks each index.
    const std::uint64_t budget = between(24, 128) << 10;
    device.set_memory_budget(budget);
    check(between(1, 12), 8, 3e5);
    EXPECT_LE(device.stats().allocated_bytes, budget);
  });
}

TEST_P(Convolution, ARefusalForRoomLeavesInputsThatAreOutputs) {
  if (device.hardware().backend != "sim") GTEST_SKIP() << "one device with a budget shows it";
  int refusals = 0;
  for (const std::uint64_t budget : {256, 512, 768, 1024, 1536}) {
    const AnyView x = filled({2, 6, 5, 5}, 1), weights = filled({6, 6, 3, 3}, 2);
    device.set_memory_budget(budget);
    try {
      ops::convolution_gradient(s, x, weights, filled({2, 6, 3, 3}, 1), x, weights, {});
    } catch (const Error& error) {
      ++refusals;
      EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory);
      EXPECT_EQ(contents_of(x), Values(x.size(), 1));
      EXPECT_EQ(contents_of(weights), Values(weights.size(), 2));
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST_P(Convolution, ThinGroupsOfManyPixels) {
  // Enough that a device's threads each take several rows.
  const int64_t batch = is_gpu() ? 32 : 1;
  for (const int stride : {1, 2}) {
    const ops::ConvolutionOptions options{stride, {2, 1}, {2, 1}, 40};
    const auto by_pixels = [&](const Shape& shape) {
      const Array made = array(DType::kFloat32, {shape[0], shape[2], shape[3], shape[1]});
      const AnyView view = made.view.permute({0, 3, 1, 2});
      return Array{view, contents_of(view)};
    };
    const Array x = by_pixels({batch, 80, 21, 19}),
                weights = by_pixels({120, 2, 3, 6 - 2 * stride}),
                dy = by_pixels(
                    ops::convolution_shape(x.view.shape(), weights.view.shape(), options));
    const Reference expected(x, weights, dy, options);
    const AnyView y = by_pixels(dy.view.shape()).view;
    ops::convolution(s, x.view, weights.view, {}, y, options);
    ops::convolution_gradient(s, x.view, weights.view, dy.view, x.view, weights.view, {}, options);
    EXPECT_TRUE(is_near(weights.view, expected.dweights));
    EXPECT_TRUE(is_near(y, expected.y));
    EXPECT_TRUE(is_near(x.view, expected.dx));
  }
}

TEST_P(Convolution, AnEpilogueKeepsNan) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    const auto ones = [&](const Shape& shape) {
      return dense_of(dtype, shape, Values(shape.size(), 1)).permute({0, 3, 1, 2});
    };
    const AnyView x = ones({4, 28, 28, 64}), y = ones({4, 28, 28, 64});
    ops::assign(host(), x.block({{0, 1}, {0, 1}, {0, 1}, {0, 1}}), NAN);
    for (const Activation activation : {Activation::kNone, Activation::kRelu}) {
      ops::convolution(s, x, ones({64, 1, 1, 64}), dense_of(dtype, {64}, Values(64, 1)), y,
                       {.allow_tf32 = true}, {.activation = activation});
      const Values values = contents_of(y);
      EXPECT_TRUE(std::isnan(values.front())) << dtype << ' ' << static_cast<int>(activation);
      EXPECT_EQ(values.back(), 65);
    }
  }
}

TEST_P(Convolution, OfNothing) {
  const AnyView weights = filled({2, 3, 2, 2}, 1), none = filled({0, 3, 4, 4}, 0),
                no_y = filled({0, 2, 3, 3}, 0), dweights = filled(weights.shape(), 9),
                bias = filled({2}, 9), y = filled({1, 2, 1, 1}, 0);
  ops::convolution(s, filled({1, 0, 2, 2}, 0), filled({2, 0, 2, 2}, 0), bias, y);
  EXPECT_EQ(contents_of(y), Values(2, 9));
  ops::convolution(s, none, weights, bias, no_y);
  ops::convolution_gradient(s, none, weights, no_y, none, dweights, bias);
  EXPECT_EQ(contents_of(dweights), Values(24, 0));
  EXPECT_EQ(contents_of(bias), Values(2, 0));
}

TEST_P(Convolution, ADataGradientDoesNotReadX) {
  const AnyTensor dx(DType::kFloat32, {1, 1, 2, 2});
  ops::convolution_gradient(s, dx, filled({1, 1, 2, 2}, 2), filled({1, 1, 1, 1}, 3), dx, {}, {});
  EXPECT_EQ(contents_of(dx), Values(4, 6));
}

TEST_P(Convolution, ThreadsShareAStreamOrAShape) {
  const AnyView x = filled({2, 8, 9, 9}, 1), weights = filled({8, 8, 3, 3}, 0.5);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, stream = i < 2 ? s : device.new_stream()] {
      const AnyTensor y(DType::kFloat32, {2, 8, 7, 7});
      for (int round = 0; round < 10; ++round) ops::convolution(stream, x, weights, {}, y);
      EXPECT_TRUE(is_near(y, Values(y.size(), 36)));
    });
  }
}

TEST_P(Convolution, BadArgumentsAreNamedAndChangeNothing) {
  const AnyView x = filled({1, 4, 5, 5}, 1), w = filled({6, 4, 3, 3}, 1),
                y = filled({1, 6, 3, 3}, 7), dx = filled(x.shape(), 7);
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.padding = 1}), kInvalidShape,
                     "convolution needs a y or dy of [1, 6, 5, 5]");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.groups = 4}), kInvalidShape,
                     "groups that divide the channels and the outputs, and got x of [1, 4, 5, 5] "
                     "and weights of [6, 4, 3, 3] in 4 groups");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.groups = 0}), kInvalidShape, "in 0 groups");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.groups = 2}), kInvalidShape,
                     "channels / groups");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.dilation = 3}), kInvalidShape,
                     "larger than the padded image: the window is 3 x 3 with a dilation of 3 x 3, "
                     "and x is [1, 4, 5, 5]");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.stride = {1, 0}}), kInvalidArgument,
                     "1 x 0");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {.padding = INT64_MAX}), kInvalidArgument,
                     "a padding");
  EXPECT_FERRY_ERROR(ops::convolution(s, x.reshaped({4, 5, 5}), w, {}, y), kInvalidShape,
                     "[4, 5, 5]");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, filled({5}, 1), y), kInvalidShape, "a bias");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, {}, y, {}, {x}), kInvalidShape, "a residual");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, AnyTensor(DType::kInt32, w.shape()), {}, y),
                     kInvalidArgument, "int32");
  EXPECT_FERRY_ERROR(ops::convolution(s, x, w, AnyTensor(DType::kFloat32, {6}), y), kUninitialized,
                     "");
  EXPECT_FERRY_ERROR(ops::convolution_gradient(s, x, w, y, dx, x, {}), kInvalidShape,
                     "convolution_gradient");
  EXPECT_FERRY_ERROR(ops::convolution_gradient(s, x, w, y, dx, {}, dx.reshaped({100}).slice(0, 6)),
                     kInvalidArgument, "two outputs overlap");
  EXPECT_EQ(contents_of(y), Values(y.size(), 7));
  EXPECT_EQ(contents_of(dx), Values(dx.size(), 7));
}

}  // namespace
}  // namespace ferry::testing
